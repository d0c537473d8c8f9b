"""Usage: programs.py BUILD. Runs the examples and the benchmark, and looks at tasks with tools."""
import http.server
import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path(sys.argv[1]).resolve()
SOURCES = Path(__file__).resolve().parents[2] / "examples/api"
PATIENCE = 100
CAN_TRACE = os.geteuid() == 0 and os.environ.get("HAS_BPF") == "true"
OUTPUTS = {
    "bounded_fan_out.c": "Success\nNo such file or directory\n",
    "bounded_fan_out.cc": "<home>\n<news>\n<help>\n<about>\nthere is no page called missing\n",
    "cancel_with_timeout.c": "read: Operation canceled\ncause: Connection timed out\n",
    "deep_recursion.c": "1 + 2 + ... + 500000 = 125000250000\n",
    "drop_when_full.c": "10 served, 15 dropped\n",
    "fan_out.c": "the squares add up to 333833500\n",
    "fan_out_semaphore.c": "50 served, 0 refused\n",
    "tree_generator.c": "ash\nbeech\nelm\n(abandoned)\n",
    "wait_for_result.c": "hello, world\n",
    "worker_pool.c": "the jobs add up to 5050\n",
    "worker_pool.cc": "the jobs add up to 5050\n",
}
# Each way to run an example, and all that may appear on its standard error.
DORMANT = r"\Aweft: using kernel threads: .*\n\Z"
WAYS = {"active": r"\A\Z", "dormant": r"\A\Z|" + DORMANT, "address": DORMANT, "thread": DORMANT}
WAITS = {"receiver": "channel", "selector": "select", "joiner": "task", "sleeper": "sleep",
         "reader": "read"}
JOBS = {"latecomer": [300, "task", "unstarted", "limit", "sleep_for_ever"],
        "dozer": [200, "coroutine", "parked", "sleep", "doze"],
        "weft-coroutine": [100, "coroutine", "parked", "read", "doze"]}


def example(source, way):
    """The command that runs it."""
    built = source.replace(".", "_")
    if way in ("address", "thread"):
        return [shutil.which("setarch"), "-R", BUILD / f"tests/api/{way}-{built}"]
    program = f"examples/api/{source[:-2]}" if source.endswith(".c") else f"tests/api/plain-{built}"
    return [BUILD / "tests/api/dormant"] * (way == "dormant") + [BUILD / program]


def run(program, *words, **environment):
    return subprocess.run([BUILD / program, *map(str, words)], capture_output=True, text=True,
                          timeout=PATIENCE, check=True, env={**os.environ, **environment})


class Case(unittest.TestCase):
    def start(self, program, *words, **environment):
        process = self.enterContext(subprocess.Popen(
            [BUILD / program, *map(str, words)], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            text=True, env={**os.environ, **environment}))
        self.addCleanup(process.kill)
        return process


class Examples(Case):
    def test_none_is_left_out(self):
        self.assertEqual({path.name for path in SOURCES.glob("*.c*")},
                         {*OUTPUTS, "hog_and_timer.c", "curl_server.c", "http_fan_out.cc"})

    def test_outputs(self):
        for source, expected in OUTPUTS.items():
            for way, messages in WAYS.items():
                with self.subTest(source, way=way):
                    result = run(*example(source, way))
                    self.assertEqual(result.stdout, expected)
                    self.assertRegex(result.stderr, messages)

    def test_valgrind_finds_nothing(self):
        for source in "tree_generator.c", "worker_pool.c":
            result = run(shutil.which("valgrind"), "-q", "--error-exitcode=1",
                         *example(source, "active"))
            self.assertEqual(result.stdout, OUTPUTS[source])

    def test_the_timer_fires_beside_hogs_on_kernel_threads(self):
        for way in "dormant", "address", "thread":
            result = run(*example("hog_and_timer.c", way))
            self.assertRegex(result.stdout, r"^the timer fired [\d.]+ ms late\n$")
            self.assertRegex(result.stderr, DORMANT)

    def test_the_timer_fires_by_preempting_the_hogs(self):
        result = run("examples/api/hog_and_timer", WEFT_STATS="1", WEFT_CARRIERS="1")
        self.assertRegex(result.stdout, r"^the timer fired [\d.]+ ms late\n$")
        self.assertRegex(result.stderr, r" preemptions=[1-9]")

    def test_every_workload_of_the_benchmark_runs(self):
        for name in ("spawn", "yield", "pingpong", "ring", "pipepong", "generator", "sleepers",
                     "coroutines", "skynet", "selects"):
            last = run("tests/api/bench-api", name, 1000).stdout.splitlines()[-1]
            self.assertRegex(last, rf"^{name} [\d.]+ \w+$")

    def test_and_so_does_each_in_cxx(self):
        for name in "spawn", "pingpong", "ring":
            for style in [], ["co_await"]:
                self.assertRegex(run("tests/api/bench-cxx", *style, name, 4000).stdout,
                                 rf"^{name} [\d.]+ ns$")

    def test_the_benchmark_serves_http(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = probe.getsockname()
        self.assertEqual(self.start("tests/api/bench-api", "http", address[1]).stdout.readline(),
                         f"http {address[1]} port\n")
        with socket.create_connection(address, PATIENCE) as client:
            client.sendall(b"GET / HTTP/1.1\r\n\r\n")
            self.assertTrue(client.recv(1024).endswith(b"Hello, world!"))


class Safety(Case):
    def build(self, source):
        # In the build folder, since the temporary one may forbid set-id programs.
        program = Path(self.enterContext(tempfile.TemporaryDirectory(dir=BUILD)), "program")
        subprocess.run(["cc", "-xc", "-", f"-I{SOURCES.parents[1]}/include", f"-L{BUILD}/runtime",
                        f"-Wl,-rpath,{BUILD}/runtime", "-lweft", "-o", program],
                       input="#include <weft/weft.h>\n" + source, text=True, check=True)
        return program

    def test_a_broken_invariant_prints_one_line_and_aborts(self):
        program = self.build("""
            static void free_self(weft_gen *gen, void *unused) { weft_gen_free(gen); }
            int main(void) {
                weft_gen *gen;
                void *value;
                return weft_sleep(1) || weft_gen_new(&gen, free_self, 0, 0) ||
                       weft_gen_next(gen, &value);
            }""")
        result = subprocess.run(program, capture_output=True, text=True, timeout=PATIENCE,
                                cwd=program.parent, check=False)
        self.assertEqual(result.returncode, -signal.SIGABRT)
        self.assertRegex(result.stderr, r"\Aweft: .*the generator is running\n\Z")

    @unittest.skipUnless(os.geteuid() == 0, "needs root")
    def test_a_set_id_program_ignores_the_variables(self):
        program = self.build("int main(void) { return weft_sleep(1); }")
        self.assertIn("carriers=3", run(program, WEFT_STATS="1", WEFT_CARRIERS="3").stderr)
        os.chown(program, -1, os.getgid() + 1)
        program.chmod(0o2755)
        self.assertEqual(run(program, WEFT_STATS="1", WEFT_CARRIERS="3").stderr, "")


class CurlServer(Case):
    CLIENTS = 40

    def serve(self, upstream, timeout_ms, way="active"):
        server = self.start(*example("curl_server.c", way), f"http://127.0.0.1:{upstream}",
                            timeout_ms, WEFT_CARRIERS="1")
        return server, int(server.stdout.readline().split()[-1])

    def ask(self, port, path):
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as client:
            client.sendall(f"{path}\n".encode())
            with client.makefile() as reply:
                return reply.read()

    def test_many_transfers_share_one_carrier(self):
        kernel_threads = []
        everyone = threading.Barrier(self.CLIENTS, timeout=PATIENCE, action=lambda: (
            kernel_threads.extend(os.listdir(f"/proc/{server.pid}/task"))))

        class Page(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                everyone.wait()
                self.send_response_only(200)
                self.end_headers()
                self.wfile.write(f"page {self.path}".encode())

        upstream = self.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Page))
        upstream.socket.listen(self.CLIENTS)
        threading.Thread(target=upstream.serve_forever, args=(0.02,), daemon=True).start()
        self.addCleanup(upstream.shutdown)
        server, port = self.serve(upstream.server_port, PATIENCE * 1000)
        with ThreadPoolExecutor(self.CLIENTS) as pool:
            pages = list(pool.map(lambda i: self.ask(port, i), range(self.CLIENTS)))
        self.assertEqual(pages, [f"page /{i}" for i in range(self.CLIENTS)])
        self.assertLess(len(kernel_threads), self.CLIENTS / 2)

    def test_a_timeout_ends_a_transfer(self):
        with socket.create_server(("127.0.0.1", 0)) as silent:
            for way in WAYS:
                server, port = self.serve(silent.getsockname()[1], 300, way)
                self.assertEqual(self.ask(port, "page"), "error: Connection timed out\n")
                self.assertIsNone(server.poll())


class HttpFanOut(Case):
    def test_pages_are_fetched_at_once_and_the_deadline_ends_the_rest(self):
        both, over = threading.Barrier(2, timeout=PATIENCE), threading.Event()

        class Page(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                if self.path == "/never":
                    over.wait()
                    return
                both.wait()
                self.send_response_only(int(self.path[1:]))
                self.end_headers()

        server = self.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Page))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self.addCleanup(server.shutdown)
        self.addCleanup(over.set)
        for way, messages in WAYS.items():
            with self.subTest(way):
                command = [*example("http_fan_out.cc", way), "127.0.0.1", server.server_port]
                result = run(*command, PATIENCE * 1000, "/200", "/404")
                self.assertEqual(result.stdout,
                                 "/200: HTTP/1.0 200 OK\n/404: HTTP/1.0 404 Not Found\n")
                self.assertRegex(result.stderr, messages)
                with self.assertRaises(subprocess.CalledProcessError) as late:
                    run(*command, 100, "/never", "/never")
                self.assertEqual(late.exception.stdout, "/never: Connection timed out\n" * 2)
                self.assertRegex(late.exception.stderr, messages)


class Tools(Case):
    def test_dump_and_top_show_names_and_waits(self):
        load = self.start("tests/api/waiting")
        load.stdout.readline()
        deadline, seen, jobs = time.monotonic() + PATIENCE / 4, {}, {}
        while (seen, jobs) != (WAITS, JOBS):
            self.assertLess(time.monotonic(), deadline, (seen, jobs))
            dump = json.loads(run("tools/weft", "dump", "--json", "-p", load.pid).stdout)
            seen = {thread["name"]: thread.get("reason") for thread in dump["threads"]
                    if thread["name"] in WAITS}
            jobs = {job["name"]: [job[key] for key in ("count", "kind", "state", "reason",
                                                       "function")] for job in dump["jobs"]}
        self.assertRegex(run("tools/weft", "dump", "-p", load.pid).stdout,
                         r'\n200 coroutines "dozer" parked: sleep\n    doze, at line \d+\n')
        rows = {**WAITS, **{name: job[3] for name, job in JOBS.items()}}
        keyboard, terminal = os.openpty()
        with open(keyboard, "r+b", 0) as screen, open(terminal, "r+b", 0), subprocess.Popen(
                [BUILD / "tools/weft", "top", "-p", str(load.pid), "0.05"], stdin=terminal,
                stdout=terminal, env={"TERM": "vt100", "LINES": "40", "COLUMNS": "120"}) as top:
            try:
                shown = b""
                for name, wait in rows.items():
                    while not re.search(rf"{name}[^\r\n]*?{wait}".encode(), shown):
                        self.assertTrue(select.select([screen], [], [], PATIENCE)[0], shown)
                        self.assertLess(time.monotonic(), deadline + PATIENCE, shown)
                        shown += screen.read(4096)
            finally:
                top.kill()

    def test_dump_shows_tasks_that_wait_for_a_worker(self):
        load = self.start("tests/api/waiting", "crowded", WEFT_MAX_THREADS="8", WEFT_CARRIERS="1",
                          WEFT_POLICY="virtual")
        accepted = int(load.stdout.readline())
        deadline, found = time.monotonic() + PATIENCE / 4, None
        while found != accepted:
            self.assertLess(time.monotonic(), deadline, (found, accepted))
            dump = json.loads(run("tools/weft", "dump", "--json", "-p", load.pid).stdout)
            started = sum(thread["name"] == "latecomer" for thread in dump["threads"])
            found = started + sum(job["count"] for job in dump["jobs"])
        self.assertEqual([(job["name"], job["state"], job["reason"]) for job in dump["jobs"]],
                         [("latecomer", "unstarted", None)])

    @unittest.skipUnless(CAN_TRACE, "needs eBPF, and root")
    def test_trace_shows_names_and_waits(self):
        view = run("tools/weft", "trace", "offcpu", "--", BUILD / "tests/api/waiting",
                   "briefly").stdout
        for name, wait in WAITS.items():
            self.assertTrue(re.search(rf"(?m)^{name};.*{wait}", view), view)


unittest.main(argv=sys.argv[:1])
