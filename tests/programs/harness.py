"""Starts a real program under weft, and watches it from outside."""
import argparse
import contextlib
import json
import os
import re
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from statistics import median_low

SKIPPED = 77
PATIENCE = 120  # seconds for any one step, on a busy machine
# Beside the carriers: the first thread, the monitor, the keeper, and spares for stuck carriers.
USUAL_OTHER_KERNEL_THREADS = 12
MOST_KERNEL_THREADS = 40
MOST_LEASES = 1024
MOST_LEASED_AT_REST = 24  # for the reasons `alone` and `light` together
# A site that cannot be patched may serve start-up and shutdown, but no load.
MOST_TRAPS_AT_A_SITE = 5


def check(condition, message):
    if not condition:
        raise AssertionError(message)


def run(*command, **options):
    """The output of a command that must succeed."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True,
                            timeout=PATIENCE, **options)
    check(result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        check(time.monotonic() < deadline, f"gave up waiting until {what}")
        time.sleep(0.02)


def bind(port):
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
        probe.listen()


def free_port():
    """Below the ephemeral range, where no client can take it meanwhile. The UDP port of that number
    stays taken until this process ends, so that no other test chooses it."""
    for port in range(20000 + os.getpid() % 10000, 32000):
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as claim:
            claim.bind(("127.0.0.1", port))
            bind(port)
            claim.detach()
            return port
    raise AssertionError("no port is free")


class Program:
    """A context that runs a command under weft. Its stdout and stderr go to files."""

    def __init__(self, settings, *command):
        self.settings = settings
        self.kernel_threads = []
        self.waits_at_peak = Counter()
        self.stdout = settings.scratch / "stdout"
        self.stderr = settings.scratch / "stderr"
        launcher = [settings.weft, "run", "--require", "--stats", f"--io={settings.io}",
                    f"--carriers={settings.carriers}", f"--policy={settings.policy}", "--"]
        with self.stdout.open("wb") as stdout, self.stderr.open("wb") as stderr:
            self.process = subprocess.Popen([*launcher, *map(str, command)],
                                            stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
        self.watcher = threading.Thread(target=self._count_kernel_threads, daemon=True)
        self.watcher.start()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.process.kill()
        self.process.wait()
        if failure:
            print(self.stderr.read_text(errors="replace")[-4000:], file=sys.stderr)

    def _count_kernel_threads(self):
        while self.process.returncode is None:
            try:
                tasks = list(Path(f"/proc/{self.process.pid}/task").iterdir())
            except OSError:
                return
            if len(tasks) > max(self.kernel_threads, default=0):
                self._note_waits(tasks)
            self.kernel_threads.append(len(tasks))
            time.sleep(0.005)

    def _note_waits(self, tasks):
        with contextlib.suppress(OSError):
            self.waits_at_peak = Counter((task / "wchan").read_text() for task in tasks)

    def wait_until(self, condition, what):
        def holds():
            check(self.process.poll() is None, f"ended with {self.process.returncode} early")
            return condition()
        wait_until(holds, what)

    def statistics(self, group):
        lines = re.findall(rf"(?m)^weft: {group} (.*)", self.stderr.read_text(errors="replace"))
        return [dict(pair.split("=", 1) for pair in line.split()) for line in lines]

    def live_statistics(self, pid=None):
        return json.loads(run(self.settings.weft, "stat", "--json", "-p", pid or self.process.pid))

    def leases_begun(self):
        """Each may have added a kernel thread. Under the policy `virtual` there is none."""
        begun = sum(int(count) for line in self.statistics("leases")
                    for reason, count in line.items() if reason != "ended")
        check(not begun or self.settings.policy != "virtual", f"began {begun} leases")
        return begun

    def finish(self, threads, extra=0, stop=False):
        """Checks a clean exit, after at least so many threads ran on few kernel threads.

        `extra` allows for the program's promoted threads and its work on files, beside leases.
        """
        if stop:
            self.process.send_signal(signal.SIGTERM)
        check(self.process.wait(PATIENCE) == 0, f"ended with {self.process.returncode}")
        self.watcher.join()
        [process], [counts] = self.statistics("process"), self.statistics("threads")
        check(process["io"] == self.settings.io, f"ran on {process['io']}")
        check(self.settings.carriers in ("auto", process["carriers"]), f"ran with {process}")
        check(process["policy"] == self.settings.policy, f"ran with {process}")
        leases = min(self.leases_begun(), MOST_LEASES)
        usual, most = median_low(self.kernel_threads), max(self.kernel_threads)
        print(f"{counts['created']} threads on {process['carriers']} carriers; {usual} kernel "
              f"threads, at most {most}, in {dict(self.waits_at_peak)}; "
              f"leases: {self.statistics('leases')}; sites: {self.statistics('sites')}")
        check(int(counts["created"]) >= threads, f"made fewer than {threads} virtual threads")
        carriers = int(process["carriers"])
        check(usual - leases <= carriers + USUAL_OTHER_KERNEL_THREADS + extra,
              "too many kernel threads")
        check(most - leases <= MOST_KERNEL_THREADS + max(carriers - 4, 0),
              "too many kernel threads at once")
        check(int(self.statistics("sites")[0]["patched"]) > 0, "patched no site")
        for site in self.statistics("trapping"):
            check(int(site["traps"]) <= MOST_TRAPS_AT_A_SITE, f"a site keeps trapping: {site}")


def skip(reason):
    print(f"skipped: {reason}")
    sys.exit(SKIPPED)


def main(*tests):
    """Runs the test that the command line names, in the configuration that it gives."""
    by_name = {test.__name__: test for test in tests}
    parser = argparse.ArgumentParser()
    parser.add_argument("test", choices=by_name)
    for name in ("weft", "bench", "io", "carriers"):
        parser.add_argument(name)
    parser.add_argument("policy", nargs="?", default="auto")
    settings = parser.parse_args()
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    os.environ["PATH"] += ":/usr/sbin"
    # Leaving by an exception, on the runner's time limit, still ends what the test started.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    if settings.io == "uring" and "io_uring is refused" in subprocess.run(
            [settings.weft, "run", "--io=uring", settings.bench, "skynet", "10"],
            capture_output=True, text=True, timeout=PATIENCE).stderr:
        skip("io_uring is refused here")
    with tempfile.TemporaryDirectory() as scratch:
        settings.scratch = Path(scratch)
        by_name[settings.test](settings)
