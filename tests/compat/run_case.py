#!/usr/bin/python3
"""Runs one behaviour case on kernel threads, then under weft in every configuration.

A case is a program that exits with 0, or with 77 if the machine lacks what it needs. Under weft
its statistics must show virtual threads, and no promotion but for the reasons given. From meson:

    test(name, compat_runner, suite: 'folder', timeout: 0,
      args: [libweft, executable(name, name + '.c', kwargs: compat_case), '--promotes=process'])

`compat_case` makes check.h and pthreads available. The runner enforces the time limit itself.

COMPAT_ROUNDS  runs in each configuration (default 1)
COMPAT_LIBC    a folder that holds another glibc and its loader, to run the case on
"""

import argparse
import collections
import contextlib
import itertools
import os
import re
import signal
import subprocess
import sys
import tempfile

BACK_ENDS = ("uring", "epoll")
CARRIERS = (1, 2, 4)
SKIPPED = 77


def run(command, settings, limit):
    """Returns the exit status, or None after a hang, and the output."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as output:
        os.chmod(scratch, 0o1777)  # cases change their user
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("WEFT_")}
        with subprocess.Popen(
            command,
            env={**inherited, "TMPDIR": scratch, **settings},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        ) as case:
            try:
                status = case.wait(limit)
            except subprocess.TimeoutExpired:
                status = None
            with contextlib.suppress(ProcessLookupError):
                os.killpg(case.pid, signal.SIGKILL)
        output.seek(0)
        return status, output.read().decode(errors="replace")


def statistics(output, group):
    """Each key's values, one for every process that printed the group."""
    values = collections.defaultdict(list)
    for line in re.findall(rf"weft: {group} (.*)", output):
        for key, value in re.findall(r"(\w+)=(\S+)", line):
            values[key].append(value)
    return values


def status_fault(status):
    if status is None:
        return "hung"
    return f"ended with status {status}" if status else None


def weft_fault(output, back_end, carriers, reasons):
    process = statistics(output, "process")
    if not any(int(count) for count in statistics(output, "threads")["created"]):
        return "made no virtual thread"
    if set(process["carriers"]) != {str(carriers)} or back_end not in process["io"]:
        return "ran in another configuration"
    promotions = statistics(output, "promotions")
    if not promotions:
        return "reported no promotion counters"
    unexpected = {key for key, counts in promotions.items() if any(map(int, counts))} - reasons
    return f"promoted a thread for: {', '.join(sorted(unexpected))}" if unexpected else None


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("library", help="libweft.so")
    parser.add_argument("command", nargs="+", help="the case and its arguments")
    parser.add_argument("--promotes", default="", help="allowed reasons, with commas between")
    parser.add_argument("--limit", type=float, default=60, help="seconds for one run")
    options = parser.parse_intermixed_args()
    command = [os.path.abspath(options.command[0]), *options.command[1:]]
    if libc := os.environ.get("COMPAT_LIBC"):
        command = [f"{libc}/ld-linux-x86-64.so.2", "--library-path", libc, *command]

    status, output = run(command, {}, options.limit)
    if status == SKIPPED:
        print(output)
        return SKIPPED
    if fault := status_fault(status):
        return f"{output}on kernel threads: {fault}"
    rounds = range(1, int(os.environ.get("COMPAT_ROUNDS", "1")) + 1)
    reasons = set(options.promotes.split(","))
    for number, back_end, carriers in itertools.product(rounds, BACK_ENDS, CARRIERS):
        settings = {
            "LD_PRELOAD": os.path.abspath(options.library),
            "WEFT_REQUIRE": "1",
            "WEFT_STATS": "1",
            "WEFT_IO": back_end,
            "WEFT_CARRIERS": str(carriers),
        }
        status, output = run(command, settings, options.limit)
        if fault := status_fault(status) or weft_fault(output, back_end, carriers, reasons):
            return f"{output}round {number}, {back_end}, {carriers} carriers: {fault}"
    return 0


if __name__ == "__main__":
    sys.exit(main())
