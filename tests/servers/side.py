"""One program on one kind of thread: starts it, watches it from outside, and stops it."""

import contextlib
import os
import re
import resource
import shlex
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

PATIENCE = 90  # seconds for any one step
LOOK_SECONDS = 0.1
FEW_THREADS = 40  # more need an explanation


class Failure(Exception):
    pass


def check(condition, message):
    if not condition:
        raise Failure(message)


def find(pattern, text):
    match = re.search(pattern, text)
    check(match, f"expected {pattern!r} in:\n{text[-2000:]}")
    return match


def output(*command, timeout=PATIENCE, **options):
    """Of a command that must succeed."""
    words = list(map(str, command))
    try:
        result = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                stderr=subprocess.STDOUT, text=True, errors="replace",
                                timeout=timeout, **options)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(error) from error
    check(result.returncode == 0, f"{shlex.join(words)} failed:\n{result.stdout[-2000:]}")
    return result.stdout


def free_port():
    """Below the ephemeral range, where no client can take it meanwhile. The UDP port of that number
    stays taken until this process ends, so that no other test chooses it."""
    for port in range(20000 + os.getpid() % 10000, 32000):
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as claim:
            claim.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
            claim.detach()
            return port
    raise Failure("no port is free")


def cpu_seconds(pid):
    process_clock = ~pid << 3 | 2
    return time.clock_gettime(process_clock)


def waits_in_shared_lock(task):
    futex, private = "202", 128
    with contextlib.suppress(OSError):
        call, *arguments = (task / "syscall").read_text().split()
        return call == futex and not int(arguments[1], 16) & private
    return False


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Side:
    def __init__(self, name, launcher, folder, seconds):
        self.name, self.launcher, self.folder, self.seconds = name, launcher, folder, seconds
        self.costs = []  # microseconds of CPU a request, for each load
        self.most_threads = 0  # in any one process, under load
        self.most_in_locks = 0  # of them, asleep on a futex that other processes can wake
        self.was_virtual = False
        self.pids = []
        self.port = self.cpu_at_start = None
        folder.mkdir()

    def output(self):
        return (self.folder / "output").read_text(errors="replace")

    @contextlib.contextmanager
    def _process(self, command, environment):
        """Ends the whole process group, and names the side in any failure."""
        with (self.folder / "output").open("wb") as log:
            try:
                process = subprocess.Popen(
                    list(map(str, [*self.launcher, *command])), env=os.environ | environment,
                    stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder,
                    start_new_session=True)
            except OSError as error:
                raise Failure(error) from error
        self.pids = [process.pid]
        try:
            yield process
        except (Failure, OSError, subprocess.TimeoutExpired) as error:
            if hasattr(error, "side"):
                raise
            raise self._blame(error) from error
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _blame(self, error):
        failure = Failure(f"on {self.name}: {error}\n{self.output()[-2000:]}")
        failure.side = self
        return failure

    def _listens(self):
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.port))

    def address(self):
        """For the server that is about to start."""
        self.port = self.port or free_port()
        return f"127.0.0.1:{self.port}"

    @contextlib.contextmanager
    def serve(self, *command, ready="", status=0, farewell="", **environment):
        """It is up once it listens and has printed `ready`. SIGTERM must end it with `status`."""
        with self._process(command, environment) as process:
            deadline = time.monotonic() + PATIENCE
            while not (ready in self.output() and self._listens()):
                check(process.poll() is None, f"ended with {process.returncode} at its start")
                check(time.monotonic() < deadline, "did not start")
                time.sleep(LOOK_SECONDS / 2)
            yield process.pid
            check(process.poll() is None, f"ended with {process.returncode} under load")
            process.terminate()
            check(process.wait(PATIENCE) == status, f"shut down with {process.returncode}")
            check(farewell in self.output(), f"did not say '{farewell}'")

    def run_to_end(self, *command):
        """For a program that is its own load. Returns its output."""
        before = children_cpu_seconds()
        with self._process(command, {}) as process:
            check(process.wait(self.seconds + PATIENCE) == 0, f"ended with {process.returncode}")
        self.pids = []
        self.cpu_at_start = before - children_cpu_seconds()
        return self.output()

    def start_clock(self):
        self.cpu_at_start = sum(map(cpu_seconds, self.pids))

    def client(self, *command, begins):
        """Returns its output. The server's time counts from the line that holds `begins`."""
        words = ["timeout", "-s", "KILL", *map(str, [self.seconds + PATIENCE, *command])]
        lines = []
        with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, text=True, errors="replace") as process:
            for line in process.stdout:
                if begins in line:
                    self.start_clock()
                lines.append(line)
        check(process.returncode == 0, f"the load failed:\n{''.join(lines[-10:])}")
        find(begins, "".join(lines))
        return "".join(lines)

    def _count_threads(self, pid):
        status = Path(f"/proc/{pid}/status").read_text()
        self.most_threads = max(self.most_threads, int(re.search(r"Threads:\s+(\d+)", status)[1]))
        if self.launcher and not self.was_virtual:
            names = Path(f"/proc/{pid}/task").glob("*/comm")
            self.was_virtual = any(name.read_text() == "weft-monitor\n" for name in names)

    def _count_waiters(self, pid):
        waiting = sum(map(waits_in_shared_lock, Path(f"/proc/{pid}/task").iterdir()))
        self.most_in_locks = max(self.most_in_locks, waiting)

    @contextlib.contextmanager
    def _watching(self, look):
        over = threading.Event()

        def watch():
            while not over.wait(LOOK_SECONDS):
                for pid in self.pids:
                    with contextlib.suppress(OSError):
                        look(pid)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        except (Failure, OSError) as error:
            raise error if hasattr(error, "side") else self._blame(error)
        finally:
            over.set()

    def measure(self, load):
        """load() returns how many requests were answered, all of them rightly."""
        with self._watching(self._count_threads):
            self.start_clock()
            requests = load()
            check(requests, "no request was answered")
            used = sum(map(cpu_seconds, self.pids)) - self.cpu_at_start
        self.costs.append(used * 1e6 / requests)

    def explain_threads(self, load):
        """By a load that is not timed, since a look at every thread's call slows the server."""
        with self._watching(self._count_waiters):
            load()
