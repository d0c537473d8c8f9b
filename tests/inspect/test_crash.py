"""What other debuggers and crash reporters see: a live process that announces one, and a core."""
import re
import subprocess
from pathlib import Path

from harness import PATIENCE, Case, main


def eu_stack(*words):
    """Each thread's functions, by its id."""
    text = subprocess.run(["eu-stack", *map(str, words)], capture_output=True, text=True,
                          timeout=PATIENCE, check=False, env={"PATH": "/usr/bin"}).stdout
    return {int(tid): re.findall(r"(?m)^#\d+ +\w+ (\w+)", frames)
            for tid, frames in re.findall(r"TID (\d+):\n((?:#.*\n)*)", text)}


class Reporter(Case):
    def assert_every_thread_shows(self, load):
        stacks = {}
        for tid, stack in eu_stack("-p", load.pid).items():
            stacks[Path(f"/proc/{load.pid}/task/{tid}/comm").read_text().strip()] = stack
        for number in range(1, 31):
            self.assertIn("hold_ticket", stacks[f"clerk{number}"])
        self.assertIn("read_from", stacks["reader"])

    def test_on_kernel_threads(self):
        load = self.incident("reported", 30, native=True)
        self.go(load)
        self.assert_every_thread_shows(load)

    def test_it_finds_every_thread_and_they_are_virtual_again_afterwards(self):
        loads = [self.incident("reported", 30, WEFT_POLICY=policy)
                 for policy in ("auto", "virtual")]
        for load in loads:
            self.assertLess(self.json("stat", "-p", load.pid)["now"]["kernel_threads"], 15)
            self.go(load)
            self.assert_every_thread_shows(load)
        for load in loads:
            self.assertEqual(self.await_leases(load, 0)["now"]["promoted"], 0)


if __name__ == "__main__":
    main()
