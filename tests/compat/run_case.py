#!/usr/bin/python3
"""Runs one behaviour case on kernel threads, then under weft in every configuration.

A case is a program that exits with 0, or with 77 if the machine lacks what it needs. Under weft
its statistics must show virtual threads, and no promotion but for the reasons given. From meson:

    test(name, compat_runner, suite: 'folder', timeout: 0,
      args: [runtimes, executable(name, name + '.c', kwargs: compat_case), '--promotes=process'])

`compat_case` makes check.h and pthreads available. The runner enforces the time limit itself.

A configuration is a back end and a number of carriers; `checked` is the build that checks locks.
Those run with `--policy virtual`, so that no case passes only because its threads had kernel
threads. A third word names another policy, or `chaos`.

COMPAT_ROUNDS          runs in each configuration (default 1)
COMPAT_CONFIGURATIONS  only these, such as `native uring-2 epoll-1`
COMPAT_LIBC            a folder that holds another glibc and its loader, to run the case on
"""

import argparse
import collections
import contextlib
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile

CONFIGURATIONS = (
    "native uring-1 uring-2 epoll-8 uring-4-auto epoll-1-auto epoll-2-kernel checked-2-chaos"
)
CONFIGURATION = r"(uring|epoll|checked)-([1-9][0-9]*)(?:-(virtual|auto|kernel|chaos))?"
SKIPPED = 77


@contextlib.contextmanager
def on_chosen_libc(program):
    """The program, or a copy that names COMPAT_LIBC's loader and so can also exec itself."""
    if not (libc := os.environ.get("COMPAT_LIBC")):
        yield program
        return
    libc = os.path.abspath(libc)
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        copy = shutil.copy(program, folder)
        own = subprocess.check_output(["patchelf", "--print-rpath", copy], text=True).strip()
        search = f"{libc}:{own}".rstrip(":").replace("$ORIGIN", os.path.dirname(program))
        # Unlike RUNPATH, RPATH also serves the preload and what glibc loads later.
        subprocess.run(["patchelf", "--set-interpreter", f"{libc}/ld-linux-x86-64.so.2",
                        "--force-rpath", "--set-rpath", search, copy], check=True)
        yield copy


def is_script(program):
    with open(program, "rb") as file:
        return file.read(2) == b"#!"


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
    if set(process["carriers"]) != {carriers} or back_end not in process["io"]:
        return "ran in another configuration"
    promotions = statistics(output, "promotions")
    if not promotions:
        return "reported no promotion counters"
    unexpected = {key for key, counts in promotions.items() if any(map(int, counts))} - reasons
    return f"promoted a thread for: {', '.join(sorted(unexpected))}" if unexpected else None


def path_fault(output, counter):
    group, key = counter.split(".")
    return None if any(map(int, statistics(output, group)[key])) else f"counted no {key}"


def judge(command, options):
    """What is wrong, as an exit status."""
    chosen = os.environ.get("COMPAT_CONFIGURATIONS", CONFIGURATIONS).lower().split()
    under_weft = [re.fullmatch(CONFIGURATION, name) for name in chosen if name != "native"]
    if not under_weft or not all(under_weft):
        return f"COMPAT_CONFIGURATIONS takes names like these, not only the first: {CONFIGURATIONS}"
    if "native" in chosen and (verdict := judge_natively(command, options.limit)):
        return verdict
    rounds = range(1, int(os.environ.get("COMPAT_ROUNDS", "1")) + 1)
    reasons = set(options.promotes.split(","))
    for number, configuration in itertools.product(rounds, under_weft):
        back_end, carriers, policy = configuration.groups(options.plain_policy)
        policy = "auto" if options.calm and policy == "chaos" else policy
        library = options.checked if back_end == "checked" else options.library
        back_end = back_end.replace("checked", "uring")
        settings = {
            "LD_PRELOAD": os.path.abspath(library),
            "WEFT_REQUIRE": "1",
            "WEFT_STATS": "1",
            "WEFT_IO": back_end,
            "WEFT_CARRIERS": carriers,
            "WEFT_POLICY": policy.replace("chaos", "auto"),
            "WEFT_CHAOS": str(int(policy == "chaos")),
        }
        status, output = run(command, settings, options.limit)
        # Leases leave idle kernel threads, so a promotion may succeed that otherwise cannot.
        allowed = reasons if policy == "virtual" else reasons | {"shared_lock"}
        fault = status_fault(status) or weft_fault(output, back_end, carriers, allowed)
        if options.counts and policy == "virtual":
            fault = fault or path_fault(output, options.counts)
        if fault:
            # Only the kernel can say that the machine lacks something, or that the case is wrong.
            excuse = "native" not in chosen and judge_natively(command, options.limit)
            return excuse or f"{output}round {number}, {configuration[0]}: {fault}"
    return 0


def judge_natively(command, limit):
    status, output = run(command, {}, limit)
    if status == SKIPPED:
        print(output)
        return SKIPPED
    return (fault := status_fault(status)) and f"{output}on kernel threads: {fault}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("library", help="libweft.so")
    parser.add_argument("checked", help="libweft-checked.so")
    parser.add_argument("command", nargs="+", help="the case and its arguments")
    parser.add_argument("--promotes", default="", help="allowed reasons, with commas between")
    parser.add_argument("--counts", metavar="GROUP.KEY",
                        help="a counter that must not stay 0 under the policy virtual")
    parser.add_argument(
        "--needs-leases",
        dest="plain_policy",
        action="store_const",
        const="auto",
        default="virtual",
        help="use the policy auto where a configuration names none",
    )
    parser.add_argument(
        "--calm", action="store_true", help="the case counts signals, so use auto in place of chaos"
    )
    parser.add_argument("--limit", type=float, default=60, help="seconds for one run")
    options = parser.parse_intermixed_args()
    program = os.path.abspath(options.command[0])
    if os.environ.get("COMPAT_LIBC") and is_script(program):
        print("a script runs on the machine's own glibc")
        return SKIPPED
    with on_chosen_libc(program) as program:
        return judge([program, *options.command[1:]], options)


if __name__ == "__main__":
    sys.exit(main())
