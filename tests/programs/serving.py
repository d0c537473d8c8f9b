"""What the tests of servers with several processes, or with many kinds of thread, share."""
import contextlib
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import MOST_LEASED_AT_REST, PATIENCE, Program, check, wait_until

BUILT = Path(os.environ["BUILT"])
# Beside the carriers: the runtime's own, promoted threads, spares and the pool.
OTHER_KERNEL_THREADS = 28


def is_alive(pid):
    """A process shows as a zombie while its other threads still hold its files."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        return not ("State:\tZ" in status and "Threads:\t1\n" in status)
    except OSError:
        return False


def children(pid):
    return [int(child) for listing in Path(f"/proc/{pid}/task").glob("*/children")
            for child in listing.read_text().split()]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server(Program):
    """A program that may fork. Every process that it is told of ends with the context."""

    def __init__(self, settings, *command):
        super().__init__(settings, *command)
        self.others = set()

    def __exit__(self, *failure):
        if self.process.poll() is None:
            self.others.update(children(self.process.pid))
        for pid in filter(is_alive, self.others):
            os.kill(pid, signal.SIGKILL)
        super().__exit__(*failure)

    def check_multiplexed(self, pid):
        """For a process that has well over this many threads of its own, and is at rest."""
        def names():
            with contextlib.suppress(OSError):
                return [name.read_text() for name in Path(f"/proc/{pid}/task").glob("*/comm")]

        def leased():
            return min(self.live_statistics(pid)["now"]["leased"], MOST_LEASED_AT_REST)

        carriers = os.cpu_count() if self.settings.carriers == "auto" else self.settings.carriers
        wait_until(lambda: "weft-monitor\n" in (found := names() or [])
                   and len(found) - leased() <= int(carriers) + OTHER_KERNEL_THREADS,
                   f"process {pid} runs on few kernel threads")

    def check_exit(self, threads):
        """Checks a clean exit, in which some process reported at least so many threads."""
        check(self.process.wait(PATIENCE) == 0, f"ended with {self.process.returncode}")
        most = max((int(line["created"]) for line in self.statistics("threads")), default=0)
        check(most >= threads, f"made {most} virtual threads, not {threads}")
        print(f"{most} threads, {self.leases_begun()} leases")
        check(all(line["io"] == self.settings.io for line in self.statistics("process")),
              "ran on the other back end")


class Client:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE)
        self.replies = self.socket.makefile("rb")

    def close(self):
        self.replies.close()
        self.socket.close()

    def ask(self, request):
        """The first line of the reply."""
        self.socket.sendall(request.encode() + b"\r\n")
        return self.line()

    def line(self):
        return self.replies.readline().decode().rstrip()

    def expect(self, request, wanted):
        reply = self.ask(request)
        check(reply == wanted, f"{request[:60]!r} got {reply[:60]!r}, not {wanted[:60]!r}")

    def get(self, path):
        """The body of a successful HTTP request."""
        self.expect(f"GET {path} HTTP/1.1\r\nHost: test\r\n", "HTTP/1.1 200 OK")
        headers = dict(line.lower().split(": ", 1) for line in iter(self.line, ""))
        return self.replies.read(int(headers["content-length"]))


@contextlib.contextmanager
def connected(ports, count):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(contextlib.closing(Client(ports[i % len(ports)])))
               for i in range(count)]


def together(clients, conversation):
    """Runs conversation(number, client) for all clients, many at a time."""
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(conversation, range(len(clients)), clients))
