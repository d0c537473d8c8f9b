"""Starts loads and tools for the tests. $WEFT and $LOAD name the programs."""
import json
import os
import subprocess
import sys
import tempfile
import time
import unittest
import unittest.mock
from pathlib import Path
from subprocess import PIPE

WEFT, LOAD = os.path.abspath(os.environ["WEFT"]), os.path.abspath(os.environ["LOAD"])
INCIDENTS = os.path.join(os.path.dirname(LOAD), "incidents")
PATIENCE = 120
SKIPPED = 77
# Root without its capabilities is an ordinary user who can still reach the build folder.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
# PR_SET_MDWE, under which nothing can be patched.
DENY_PATCHING = [sys.executable, "-c", "import ctypes, os, sys;"
                 "ctypes.CDLL(None).prctl(65, 1, 0, 0, 0); os.execv(sys.argv[1], sys.argv[1:])"]
CROWD_NAME = 'a"b\\\n\x1b[2J;\ufffd'


def weft(*words, prefix=(), **environment):
    return subprocess.run([*prefix, WEFT, *map(str, words)], stdin=subprocess.DEVNULL,
                          capture_output=True, text=True, timeout=PATIENCE, check=False,
                          env={**os.environ, **environment})


def functions(frames):
    return [frame["function"] for frame in frames]


class Case(unittest.TestCase):
    def keep_threads_virtual(self):
        """For what holds only while threads share carriers, such as a switch for each hand-off."""
        self.enterContext(unittest.mock.patch.dict(os.environ, WEFT_POLICY="virtual"))

    def spawn(self, command, **options):
        process = self.enterContext(subprocess.Popen(list(map(str, command)), text=True, **options))
        self.addCleanup(process.kill)
        return process

    def start(self, name, amount, native=False, carriers=2, prefix=(), **environment):
        """A load that is ready, and waits for go()."""
        launcher = [] if native else [WEFT, "run", "--require", f"--carriers={carriers}", "--"]
        load = self.spawn([*prefix, *launcher, LOAD, name, amount], stdin=PIPE, stdout=PIPE,
                          env={**os.environ, **environment})
        self.assertEqual(load.stdout.readline(), f"ready {load.pid}\n")
        return load

    def incident(self, name, amount, native=False, prefix=(), folder=None, program=INCIDENTS,
                 carriers=2, **environment):
        """Likewise, one of incidents.c."""
        launcher = [] if native else [WEFT, "run", "--require", f"--carriers={carriers}", "--"]
        load = self.spawn([*prefix, *launcher, program, name, amount], stdin=PIPE, stdout=PIPE,
                          cwd=folder, env={**os.environ, **environment})
        self.assertEqual(load.stdout.readline(), f"ready {load.pid}\n")
        return load

    def contained(self, name, amount):
        """The pid, from outside, of a load that is the first of its own pid namespace."""
        outer = self.spawn(["unshare", "--pid", "--kill-child", "--mount-proc", WEFT, "run",
                            "--require", "--carriers=2", LOAD, name, amount],
                           stdin=PIPE, stdout=PIPE)
        self.assertEqual(outer.stdout.readline(), "ready 1\n")
        return int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())

    def scratch(self):
        return Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()

    def watch(self, *words):
        return self.spawn([WEFT, *words], stdout=PIPE, stderr=PIPE)

    def go(self, load):
        """Runs the load, and returns what it measured."""
        print(file=load.stdin, flush=True)
        return json.loads(load.stdout.readline())

    def output(self, *words, **options):
        result = weft(*words, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def json(self, command, *words, **options):
        return json.loads(self.output(command, "--json", *words, **options).splitlines()[-1])

    def refused(self, status, message, *words, **options):
        result = weft(*words, **options)
        self.assertEqual((result.returncode, result.stdout), (status, ""), result.stderr)
        self.assertIn(message, result.stderr)

    def eventually(self, look, holds):
        """Waits for a process to settle into a state that then lasts."""
        deadline = time.monotonic() + PATIENCE / 4
        while not holds(seen := look()):
            self.assertLess(time.monotonic(), deadline, seen)
            time.sleep(0.02)
        return seen

    def await_leases(self, load, count):
        return self.eventually(lambda: self.json("stat", "-p", load.pid),
                               lambda report: report["now"]["leased"] == count)

    def leased_mixture(self):
        """A reader, a runner and a ticker on leases, beside the main thread on another."""
        load = self.start("mixed", 0, WEFT_POLICY="kernel")
        self.eventually(lambda: self.json("dump", "-p", load.pid)["threads"],
                        lambda threads: sum(t["leased"] for t in threads) == 4)
        return load

    def settled_dump(self, load, **options):
        return self.eventually(lambda: self.json("dump", "-p", load.pid, **options),
                               lambda dump: all(t["state"] == "parked" for t in dump["threads"]))


def main(needs_root=False):
    if needs_root and os.geteuid() != 0:
        print("skipped: loading eBPF programs takes root")
        sys.exit(SKIPPED)
    unittest.main(verbosity=2)
