"""The gdb script, which must load by itself with the library."""
import os
import re
import subprocess
import tempfile
import unittest

from harness import INCIDENTS, LOAD, PATIENCE, WEFT, Case, main

BUILD = os.path.dirname(os.path.dirname(WEFT))


class Debugger(Case):
    def gdb(self, commands, *target):
        script = [word for command in commands for word in ("-ex", command)]
        result = subprocess.run(
            ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
             "-iex", f"add-auto-load-safe-path {BUILD}", *script, *map(str, target)],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
            timeout=PATIENCE, check=False)
        self.assertEqual(result.returncode, 0, result.stdout)
        return result.stdout

    def test_parked_threads_live_and_in_a_core(self):
        load = self.start("deadlock", 2)
        self.settled_dump(load)
        core = os.path.join(self.enterContext(tempfile.TemporaryDirectory()), "core")
        commands = ["weft threads", "weft bt onlooker", "weft thread sleeper",
                    "frame function wait_forever", "weft thread"]
        for text in (self.gdb([*commands, f"gcore {core}"], "-p", load.pid),
                     self.gdb(commands, LOAD, core)):
            self.assertRegex(text, r"(\d+  philosopher +parked: futex\n(.|\n)*){3}")
            self.assertRegex(text, r'"onlooker" \(parked: futex\)\n#0 (.*\n)+#\d.* in onlooker ')
            self.assertRegex(text, r'"sleeper" \(parked: futex\)\n(.*\n)+#\d.* in wait_forever ')
        self.assertEqual(len(self.settled_dump(load)["threads"]), 7)

    def test_thread_local_variables_are_switched(self):
        load = self.incident("clerks", 2)
        self.settled_dump(load)
        core = self.scratch() / "core"
        commands = ["weft thread clerk1", "print ticket + 1000", "print errno",
                    "weft thread clerk2", "print *&ticket", 'print $weft_tls("errno")',
                    "weft thread", "macro list"]
        for text in (self.gdb([*commands, f"gcore {core}"], "-p", load.pid),
                     self.gdb(commands, INCIDENTS, core)):
            self.assertEqual(re.findall(r"(?m)^\$\d+ = (.*)", text), ["1101", "1", "102", "2"])
            self.assertNotIn("macro define", text)

    @unittest.skipUnless(os.geteuid() == 0, "needs root")
    def test_a_running_thread_in_another_pid_namespace(self):
        pid = self.contained("spin", 1_000_000)
        self.eventually(lambda: self.json("stat", "-p", pid)["now"], lambda now: now["leased"])
        script = os.environ["LIBRARY"] + "-gdb.py"
        self.assertRegex(self.gdb([f"source {script}", "weft bt hog"], "-p", pid),
                         r'"hog" \(leased, running on LWP \d+\)\n(#.*\n)*#.* burn ')

    def test_leased_threads(self):
        load = self.leased_mixture()
        self.eventually(lambda: self.json("dump", "-p", load.pid)["threads"],
                        lambda threads: {("reader", "syscall"), ("runner", "running")}
                        <= {(t["name"], t["state"]) for t in threads})
        text = self.gdb(["weft bt"], "-p", load.pid)
        for name, state in ("reader", "in a call"), ("runner", "running"):
            self.assertRegex(text, rf'"{name}" \(leased, {state} on LWP \d+\)\n(#.*\n)*#.* {name} ')

    def test_a_frame_in_assembly_may_be_selected(self):
        load = self.start("tickers", 1)
        text = self.gdb(["break *arch_entry_narrow", "continue", "weft bt ticker"], "-p", load.pid)
        self.assertRegex(text, r'entry\.S(.*\n)+Virtual thread \d+ "ticker" ')

    def test_the_runtime_does_not_stop_the_debugger(self):
        text = self.gdb(["set breakpoint pending on", "tbreak burn", "run", "weft backtrace",
                         "continue"], "--args", WEFT, "run", "--require", "--", LOAD, "stalls", 20)
        self.assertRegex(text, r'"hog" \((leased, )?running on LWP \d+\)\n(#.*\n)*#\d.* in hog ')
        self.assertRegex(text, r'"bystander" (.*\n)+#\d.* in wait_forever ')
        self.assertNotIn("received signal", text)
        self.assertIn("exited normally", text)


if __name__ == "__main__":
    main()
