"""What other debuggers and crash reporters see: a live process that announces one, and a core."""
import os
import re
import signal
import subprocess
from pathlib import Path

from harness import INCIDENTS, PATIENCE, Case, main


def eu_stack(*words):
    """Each thread's functions, by its id."""
    text = subprocess.run(["eu-stack", *map(str, words)], capture_output=True, text=True,
                          timeout=PATIENCE, check=False, env={"PATH": "/usr/bin"}).stdout
    return {int(tid): re.findall(r"(?m)^#\d+ +\w+ (\w+)", frames)
            for tid, frames in re.findall(r"TID (\d+):\n((?:#.*\n)*)", text)}


def gdb(*words):
    return subprocess.run(["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
                           "-iex", "set debug-file-directory",
                           "-iex", "set auto-load python-scripts off", *map(str, words)],
                          stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          timeout=PATIENCE, check=True).stdout


class Reporter(Case):
    def assert_every_thread_shows(self, load):
        stacks = {}
        for tid, stack in eu_stack("-p", load.pid).items():
            stacks[Path(f"/proc/{load.pid}/task/{tid}/comm").read_text().strip()] = stack
        for number in range(1, 31):
            self.assertIn("hold_ticket", stacks[f"clerk{number}"])
        self.assertIn("read_from", stacks["reader"])
        self.assertIn("open_fifo", sum(stacks.values(), []))

    def test_on_kernel_threads(self):
        load = self.incident("reported", 30, native=True, folder=self.scratch())
        self.go(load)
        self.assert_every_thread_shows(load)

    def test_it_finds_every_thread_and_they_are_virtual_again_afterwards(self):
        loads = [self.incident("reported", 30, folder=self.scratch(), WEFT_POLICY=policy)
                 for policy in ("auto", "virtual")]
        for load in loads:
            self.assertLess(self.json("stat", "-p", load.pid)["now"]["kernel_threads"], 15)
            self.go(load)
            self.assert_every_thread_shows(load)
        for load in loads:
            os.close(os.open(f"/proc/{load.pid}/cwd/fifo", os.O_WRONLY))
            self.assertEqual(self.await_leases(load, 0)["now"]["promoted"], 0)

    def test_a_stack_in_a_blocking_call_only_rises(self):
        """.NET's reporter gives up at a caller whose frame lies below its callee's."""
        load = self.incident("reported", 0, folder=self.scratch())
        self.go(load)
        text = gdb("-p", load.pid, "-ex", "thread apply all frame apply all print/x $sp")
        [stack] = [part for part in text.split("\nThread ") if "open_fifo" in part]
        pointers = [int(value, 16) for value in re.findall(r"(?m)^\$\d+ = (\w+)$", stack)]
        self.assertGreater(len(pointers), 5, stack)
        self.assertEqual(pointers, sorted(pointers), stack)


class Core(Case):
    def crash(self, sent=None, **environment):
        """The kernel's core of five clerks and a victim."""
        if re.match("[|/]", Path("/proc/sys/kernel/core_pattern").read_text()):
            self.skipTest("needs a kernel.core_pattern that writes to the current folder")
        folder = self.scratch()
        load = self.incident("clerks", 5, folder=folder, prefix=["prlimit", "--core=unlimited"],
                             **environment)
        self.settled_dump(load)
        if sent:
            load.send_signal(sent)
        else:
            print(file=load.stdin, flush=True)
        load.wait(PATIENCE)
        return next(folder.iterdir())

    def take_core(self, load):
        core = self.scratch() / "core"
        gdb("-p", load.pid, "-ex", f"gcore {core}")
        return core

    def assert_every_thread_shows(self, answer):
        ids = {thread["name"]: thread["id"] for thread in answer["threads"]}
        stacks = eu_stack("--core", answer["output"], "-e", INCIDENTS)
        self.assertEqual((len(stacks), set(stacks)), (7, set(ids.values())))
        text = gdb(INCIDENTS, answer["output"], "-ex", "thread apply all print ticket")
        tickets = dict(re.findall(r"LWP (\d+).*\n\$\d+ = (\S+)", text))
        for number in range(1, 6):
            self.assertIn("hold_ticket", stacks[ids[f"clerk{number}"]])
            self.assertEqual(tickets[str(ids[f"clerk{number}"])], str(100 + number))

    def test_the_crashed_thread_comes_first_with_its_errno(self):
        for number, settings in (signal.SIGSEGV, {}), (signal.SIGABRT, {"ABORT": "1"}):
            answer = self.json("core", self.crash(**settings))
            first = answer["threads"][0]
            self.assertEqual((answer["signal"], first["name"], first["state"]),
                             (number, "victim", "crashed"))
            self.assert_every_thread_shows(answer)
            self.assertRegex(
                gdb(INCIDENTS, answer["output"], "-ex", "bt", "-ex", "print (int)errno"),
                rf"(?s)signal {number.name}.* fall_over .*\$1 = 28\n")

    def test_a_signal_from_outside_is_the_main_threads(self):
        core = self.crash(signal.SIGABRT, WEFT_POLICY="virtual")
        self.assertEqual(self.output("core", core),
                         f"wrote {core}.weft: 7 threads\nthe process got SIGABRT\n")
        self.assertIn("main", next(iter(eu_stack("--core", f"{core}.weft").values())))

    def test_a_core_from_gdb(self):
        load = self.incident("clerks", 5, WEFT_POLICY="kernel")
        core = self.take_core(load)
        answer = self.json("core", core, "-o", core.with_name("all"))
        self.assertEqual((answer["signal"], answer["threads"][0]["id"]), (None, load.pid))
        self.assertEqual(os.stat(answer["output"]).st_mode & 0o777, 0o600)
        self.assert_every_thread_shows(answer)

        size = core.stat().st_size
        self.refused(1, "is the core itself", "core", core, "-o", core)
        self.refused(1, "not a regular file", "core", core, "-o", core.parent)
        self.refused(2, "needs a file", "core", core, "-o", "-")
        self.refused(1, "File too large", "core", core, prefix=["prlimit", "--fsize=4096"])
        self.assertEqual(core.stat().st_size, size)
        os.truncate(core, size // 2)
        self.refused(1, "is cut short", "core", core)
        self.assertEqual(sorted(os.listdir(core.parent)), ["all", "core"])

    def test_what_is_no_core_of_wefts_is_refused(self):
        self.refused(1, "not from a process under weft",
                     "core", self.take_core(self.start("alone", 0, native=True)))
        self.refused(1, "is not a core file", "core", INCIDENTS)
        self.refused(1, "cannot read no?such: No such file", "core", "no\x1bsuch")
        self.refused(2, "which core file?", "core")


if __name__ == "__main__":
    main()
