"""Usage: programs.py BUILD. Runs the examples and the benchmark, and looks at tasks with tools."""
import http.server
import json
import os
import re
import select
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
    "bounded_fan_out": "Success\nNo such file or directory\n",
    "cancel_with_timeout": "read: Operation canceled\ncause: Connection timed out\n",
    "deep_recursion": "1 + 2 + ... + 500000 = 125000250000\n",
    "drop_when_full": "10 served, 15 dropped\n",
    "fan_out": "the squares add up to 333833500\n",
    "fan_out_semaphore": "50 served, 0 refused\n",
    "tree_generator": "ash\nbeech\nelm\n(abandoned)\n",
    "wait_for_result": "hello, world\n",
    "worker_pool": "the jobs add up to 5050\n",
}
WAITS = {"receiver": "channel", "selector": "select", "joiner": "task", "sleeper": "sleep",
         "reader": "read"}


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
        self.assertEqual({path.stem for path in SOURCES.glob("*.c")},
                         {*OUTPUTS, "hog_and_timer", "curl_server"})

    def test_outputs(self):
        for name, expected in OUTPUTS.items():
            with self.subTest(name):
                self.assertEqual(run(f"examples/api/{name}").stdout, expected)

    def test_the_timer_fires_by_preempting_the_hogs(self):
        result = run("examples/api/hog_and_timer", WEFT_STATS="1", WEFT_CARRIERS="1")
        self.assertRegex(result.stdout, r"^the timer fired [\d.]+ ms late\n$")
        self.assertRegex(result.stderr, r" preemptions=[1-9]")

    def test_every_workload_of_the_benchmark_runs(self):
        for name in ("spawn", "yield", "pingpong", "ring", "pipepong", "generator", "sleepers",
                     "coroutines", "skynet"):
            last = run("tests/api/bench-api", name, 1000).stdout.splitlines()[-1]
            self.assertRegex(last, rf"^{name} [\d.]+ \w+$")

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

    def serve(self, upstream, timeout_ms):
        server = self.start("examples/api/curl_server", f"http://127.0.0.1:{upstream}", timeout_ms,
                            WEFT_CARRIERS="1")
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
            _, port = self.serve(silent.getsockname()[1], 300)
            self.assertEqual(self.ask(port, "page"), "error: Connection timed out\n")


class Tools(Case):
    def test_dump_and_top_show_names_and_waits(self):
        load = self.start("tests/api/waiting")
        load.stdout.readline()
        deadline, seen = time.monotonic() + PATIENCE / 4, {}
        while seen != WAITS:
            self.assertLess(time.monotonic(), deadline, seen)
            dump = json.loads(run("tools/weft", "dump", "--json", "-p", load.pid).stdout)
            seen = {thread["name"]: thread.get("reason") for thread in dump["threads"]
                    if thread["name"] in WAITS}
        keyboard, terminal = os.openpty()
        with open(keyboard, "r+b", 0) as screen, open(terminal, "r+b", 0), subprocess.Popen(
                [BUILD / "tools/weft", "top", "-p", str(load.pid), "0.05"], stdin=terminal,
                stdout=terminal, env={"TERM": "vt100", "LINES": "40", "COLUMNS": "120"}) as top:
            try:
                shown = b""
                for name, wait in WAITS.items():
                    while not re.search(rf"{name}[^\r\n]*?{wait}".encode(), shown):
                        self.assertTrue(select.select([screen], [], [], PATIENCE)[0], shown)
                        self.assertLess(time.monotonic(), deadline + PATIENCE, shown)
                        shown += screen.read(4096)
            finally:
                top.kill()

    @unittest.skipUnless(CAN_TRACE, "needs eBPF, and root")
    def test_trace_shows_names_and_waits(self):
        view = run("tools/weft", "trace", "offcpu", "--", BUILD / "tests/api/waiting",
                   "briefly").stdout
        for name, wait in WAITS.items():
            self.assertTrue(re.search(rf"(?m)^{name};.*{wait}", view), view)


unittest.main(argv=sys.argv[:1])
