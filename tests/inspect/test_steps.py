"""`weft dump` of a thread that is stopped at each instruction of a call in turn."""
import contextlib
import ctypes
import os
import re
import signal
from pathlib import Path
from subprocess import PIPE

from harness import WEFT, Case, functions, main

SINGLESTEP, GETREGS, DETACH, SEIZE, INTERRUPT = 9, 12, 17, 0x4206, 0x4207
RIP, FLAGS, RSP, REGISTER_COUNT = 16, 18, 19, 27
WAIT_FOR_ANY_KIND = 0x40000000
SITES = {"call_by_island", "call_by_detour"}
PUSHF, MOST_STEPS = 0x9c, 5000
libc = ctypes.CDLL(None, use_errno=True)


def ptrace(request, tid, data=None):
    if libc.ptrace(request, tid, None, data):
        raise OSError(ctypes.get_errno(), f"ptrace request {request}")


@contextlib.contextmanager
def traced(tid):
    """Its process is stopped, so it stays where it is afterwards."""
    ptrace(SEIZE, tid)
    ptrace(INTERRUPT, tid)
    os.waitpid(tid, WAIT_FOR_ANY_KIND)
    yield
    ptrace(DETACH, tid)


def registers(tid):
    values = (ctypes.c_ulong * REGISTER_COUNT)()
    ptrace(GETREGS, tid, values)
    return values


def step(tid, memory):
    """Returns the address of the next instruction."""
    before = registers(tid)
    status = 0
    while status >> 8 != signal.SIGTRAP:  # other stops belong to the process's own
        ptrace(SINGLESTEP, tid)
        status = os.waitpid(tid, WAIT_FOR_ANY_KIND)[1]
    after = registers(tid)
    if os.pread(memory, 1, before[RIP])[0] == PUSHF:  # or the trap flag would come back
        os.pwrite(memory, before[FLAGS].to_bytes(8, "little"), after[RSP])
    return after[RIP]


def vdso_of(pid):
    bounds = re.search(r"(\w+)-(\w+) .*\[vdso\]", Path(f"/proc/{pid}/maps").read_text())
    return range(int(bounds[1], 16), int(bounds[2], 16))


def running_holders(pid):
    states = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/stat"))
    return [int(tid) for tid in re.findall(r"(\d+) \(weft-(?:spare-)?0\) R", states)]


class Steps(Case):
    def stopped_carrier(self, load):
        """A step cannot follow the thread to another kernel thread. It stays on one, which may be
        a spare, once nobody else wants the carrier."""
        self.eventually(lambda: [t["state"] for t in self.json("dump", "-p", load.pid)["threads"]],
                        lambda states: "parked" in states and "ready" not in states)
        [holder] = self.eventually(lambda: running_holders(load.pid), lambda tids: len(tids) == 1)
        tasks = list(Path(f"/proc/{load.pid}/task").iterdir())
        load.send_signal(signal.SIGSTOP)
        self.eventually(lambda: [(task / "status").read_text() for task in tasks],
                        lambda states: all("(stopped)" in state for state in states))
        return holder

    def test_every_instruction_has_a_whole_stack(self):
        self.keep_threads_virtual()
        load = self.spawn([WEFT, "run", "--require", "--carriers=1", os.environ["STEPS"]],
                          stdout=PIPE)
        self.assertEqual(load.stdout.readline(), f"ready {load.pid}\n")
        tid = self.stopped_carrier(load)
        memory = self.enterContext(open(f"/proc/{load.pid}/mem", "r+b", 0)).fileno()
        calls, vdso, seen = [], vdso_of(load.pid), set()
        for _ in range(MOST_STEPS):
            with traced(tid):
                # A read of the clock starts again at each tick, so it cannot wait for every dump.
                while (address := step(tid, memory)) in vdso and address in seen:
                    continue
            seen.add(address)
            dump = self.json("dump", "-p", load.pid)
            [thread] = [t for t in dump["threads"] if t["name"] == "caller"]
            stack = functions(dump["stacks"][thread["stack"]]["frames"])
            self.assertIn("caller", stack, f"at {address:#x}")
            calls += (SITES & set(stack)) - set(calls[-1:])
            if len(calls) == len(SITES) + 2:  # the first and the last were seen only in part
                return
        self.fail(f"the thread got no further than {calls}")


if __name__ == "__main__":
    main()
