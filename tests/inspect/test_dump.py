"""`weft dump` in an incident: files, runaway stacks, upgrades, containers and slow symbols."""
import http.server
import os
import shutil
import subprocess
import threading
import unittest
from pathlib import Path

from harness import INCIDENTS, UNPRIVILEGED, Case, functions, main


def stack_of(dump, name):
    [thread] = [thread for thread in dump["threads"] if thread["name"] == name]
    return dump["stacks"][thread["stack"]]["frames"]


class Files(Case):
    def test_each_wait_names_its_file(self):
        for policy in "virtual", "kernel":
            folder = self.scratch()
            load = self.incident("files", 0, folder=folder, WEFT_POLICY=policy)
            address = f"127.0.0.1:{self.go(load)['port']}"
            files = self.eventually(
                lambda: {t["name"]: [file["name"] for file in t["files"]]
                         for t in self.json("dump", "-p", load.pid)["threads"]},
                lambda files: all(files.values()))
            self.assertEqual(files["locker"], [f'{folder}/led\n\x1b[2J"ger\ufffd'])
            self.assertEqual(files["opener"], ["fifo"])
            self.assertRegex(files["reader"][0], rf"^tcp 127.0.0.1:\d+ -> {address}$")
            self.assertRegex(" ".join(files["poller"]), rf"^pipe:\[\d+\] tcp {address} -> ")
            self.assertIn(f' on "{folder}/led??[2J"ger\ufffd"\n',
                          self.output("dump", "-p", load.pid))

    def test_the_main_thread_has_left(self):
        load = self.incident("headless", 0, folder=self.scratch())
        self.eventually(Path(f"/proc/{load.pid}/status").read_text, lambda s: "State:\tZ" in s)
        dump = self.eventually(lambda: self.json("dump", "-p", load.pid),
                               lambda dump: all(t["files"] for t in dump["threads"]))
        self.assertIn("read_from", functions(stack_of(dump, "reader")))
        self.output("set", "-p", load.pid, "--policy", "kernel")
        self.assertEqual(self.json("stat", "-p", load.pid)["policy"], "kernel")


class Stacks(Case):
    def test_a_deep_stack_is_whole_or_says_what_is_missing(self):
        names = functions(stack_of(self.settled_dump(self.incident("deep", 500)), "diver"))
        self.assertEqual((names.count("descend"), names.count("dive")), (501, 1))
        load = self.incident("deep", 20_000)
        names = functions(stack_of(self.settled_dump(load), "diver"))
        self.assertIn("dive", names)
        self.assertIn(f"[{20_001 - names.count('descend')} frames left out]", names)
        self.assertRegex(self.output("dump", "-p", load.pid),
                         r"(?s)\n    \[\d+ frames left out\]\n.*#2000\d dive ")

    def test_names_outlast_an_upgrade(self):
        folder = self.scratch()
        program = shutil.copy(INCIDENTS, folder)
        library = shutil.copy(os.environ["LIBRARY"], folder)
        load = self.incident("deep", 1, native=True, program=program, prefix=UNPRIVILEGED,
                             LD_PRELOAD=library)
        for path in program, library:
            os.remove(path)
            shutil.copy("/bin/true", path)
        frames = stack_of(self.settled_dump(load, prefix=UNPRIVILEGED), "diver")
        self.assertIn(("dive", "incidents"), [(f["function"], f["module"]) for f in frames])

    @unittest.skipUnless(os.geteuid() == 0, "needs root")
    def test_a_running_thread_in_another_pid_namespace(self):
        pid = self.contained("spin", 1_000_000)
        dump = self.eventually(lambda: self.json("dump", "-p", pid),
                               lambda d: any(t["state"] == "running" for t in d["threads"]))
        self.assertIn("burn", functions(stack_of(dump, "hog")))

    def test_nothing_is_stopped_while_a_server_is_asked_for_symbols(self):
        program = self.scratch() / "stripped"
        subprocess.run(["strip", "-o", program, os.environ["LOAD"]], check=True)
        load = self.incident("spin", 1_000_000, program=program)
        states = []

        class Server(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                states.extend(path.read_text().rsplit(") ")[-1][0]
                              for path in Path(f"/proc/{load.pid}/task").glob("*/stat"))
                self.send_error(404)

            def log_message(self, *_):
                pass

        server = self.enterContext(http.server.HTTPServer(("127.0.0.1", 0), Server))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.shutdown)
        self.await_leases(load, 1)  # no kernel thread comes or goes after that
        self.output("dump", "-p", load.pid, no_proxy="127.0.0.1",
                    DEBUGINFOD_URLS=f"http://127.0.0.1:{server.server_port}",
                    DEBUGINFOD_CACHE_PATH=str(self.scratch()))
        self.assertIn("R", states)
        self.assertNotIn("t", states)


if __name__ == "__main__":
    main()
