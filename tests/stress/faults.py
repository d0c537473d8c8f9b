"""Faults that a program under weft must ride out. Usage: faults.py BUILD FAULT."""

import ctypes
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

BUILD = Path(sys.argv[1])
HERE = BUILD / "tests/stress"
WEFT = [BUILD / "tools/weft", "run", "--stats", "--"]
STRESS = [HERE / "stress", "7", "2"]
STRESS_WITH_STOPS = [HERE / "stress", "7", "4", "stops"]
MAKE_RING = "import ctypes; exit(ctypes.CDLL(None).syscall(425, 8, bytes(120)) < 0)"
LIMIT_SECONDS = 90
MEDDLING_SECONDS = 1.5
PTRACE_SEIZE = 0x4206


def run(command, meddle=None):
    """Returns the exit status and stderr. `meddle` is called again and again with the pid."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            until = time.monotonic() + MEDDLING_SECONDS
            while meddle and time.monotonic() < until:
                time.sleep(0.05)
                meddle(process.pid)
            errors = process.communicate(timeout=LIMIT_SECONDS)[1]
        finally:
            process.kill()
    return process.returncode, errors


def both_ways(command, before=(), meddle=None):
    """Passes on kernel threads and under weft. Returns what weft said."""
    for prefix in ([], WEFT):
        status, errors = run([*before, *prefix, *command], meddle)
        assert status == 0, f"status {status} with prefix {prefix}: {errors[-2000:]}"
    return errors


def most(key, said):
    return max(map(int, re.findall(rf"\b{key}=(\d+)", said)), default=0)


def multiplexes(command, **options):
    said = both_ways(command, **options)
    assert most("switches", said) > 40, said
    return said


def falls_back_on_epoll(fault):
    said = multiplexes(STRESS, before=[HERE / "hobble", fault])
    # Not every kernel charges rings to locked memory.
    refused = run([HERE / "hobble", fault, sys.executable, "-c", MAKE_RING])[0]
    assert refused or fault == "locked-memory"
    assert set(re.findall(r"io=(uring|epoll)", said)) == {"epoll" if refused else "uring"}, said


def stays_dormant(command, before, cause):
    said = both_ways(command, before)
    assert re.fullmatch(rf"(weft: using kernel threads: .*{cause}.*\n)+", said), said
    status, said = run([*before, *WEFT[:2], "--require", *command])
    assert status == 125 and cause in said, (status, said)


def stop_and_continue(pid):
    os.kill(pid, signal.SIGSTOP)
    time.sleep(0.02)
    os.kill(pid, signal.SIGCONT)


def shrink_cpus(pid):
    for task in os.listdir(f"/proc/{pid}/task"):
        try:
            os.sched_setaffinity(int(task), [min(os.sched_getaffinity(0))])
        except ProcessLookupError:
            continue


def attach_and_die(pid):
    """The tracer never collects a stop: Linux drops the signal of one that was collected."""
    tracer = os.fork()
    if not tracer:
        libc = ctypes.CDLL(None)
        tasks = [int(task) for task in os.listdir(f"/proc/{pid}/task")]
        if all([libc.ptrace(PTRACE_SEIZE, task, None, None) for task in tasks]):
            os._exit(1)
        time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGKILL)
    assert os.waitpid(tracer, 0)[1] == signal.SIGKILL, "the tracer could not attach"


def full_ring():
    said = multiplexes([HERE / "scarcity", "ring"])
    assert most("ring_operations", said) + most("pool_jobs", said) >= 600, said


def no_pids():
    said = multiplexes([HERE / "scarcity", "pids"])
    assert most("pool_threads", said) == 0, said


FAULTS = {
    "io_uring-refused": lambda: falls_back_on_epoll("io_uring"),
    "no-locked-memory": lambda: falls_back_on_epoll("locked-memory"),
    "patching-forbidden": lambda: stays_dormant(STRESS, [HERE / "hobble", "patching"], "patched"),
    "dispatch-forbidden": lambda: stays_dormant(STRESS, [HERE / "hobble", "dispatch"], "dispatch"),
    "no-descriptors-at-first": lambda: both_ways([HERE / "scarcity", "descriptors-first"]),
    "no-descriptors": lambda: multiplexes([HERE / "scarcity", "descriptors"]),
    "no-memory": lambda: multiplexes([HERE / "scarcity", "memory"]),
    "no-pids": no_pids,
    "full-ring": full_ring,
    "stop-and-continue": lambda: multiplexes(STRESS_WITH_STOPS, meddle=stop_and_continue),
    "cpus-shrink": lambda: multiplexes(STRESS, meddle=shrink_cpus),
    "tracer-killed": lambda: multiplexes(STRESS_WITH_STOPS, meddle=attach_and_die),
}

FAULTS[sys.argv[2]]()
