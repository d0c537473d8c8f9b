#!/usr/bin/python3
"""Compares the outcome of each of CPython's thread, signal and polling tests on kernel threads
and under weft. The arguments are libweft.so and, to run fewer, the names of test modules."""

import concurrent.futures
import functools
import os
import subprocess
import sys
import tempfile
from xml.etree import ElementTree

from run_case import on_chosen_libc

MODULES = [
    "test_signal",
    "test_threading",
    "test_thread",
    "test_queue",
    "test_threadsignals",
    "test_threading_local",
    "test_select",
    "test_poll",
    "test_epoll",
]
# weft is dormant until a thread is made, and some of the modules make none.
PROGRAM = """
import threading
first = threading.Thread()
first.start()
first.join()
import os
is_virtual = first.native_id >= 1 << 22  # past any id of the kernel's
assert is_virtual == ("WEFT_REQUIRE" in os.environ), f"is the thread virtual? {is_virtual}"
from test.libregrtest import main
main()
"""
LIMIT_SECONDS = 600


def outcomes(python, modules, settings):
    with tempfile.TemporaryDirectory() as scratch:
        report = os.path.join(scratch, "report.xml")
        run = subprocess.run(
            [python, "-c", PROGRAM, "--junit-xml", report, *modules],
            env={k: v for k, v in os.environ.items() if not k.startswith("WEFT_")} | settings,
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=LIMIT_SECONDS,
            check=False,
        )
        if run.returncode:
            print(run.stdout.decode(errors="replace"))
        if not os.path.exists(report):
            sys.exit(f"the tests did not run to their end, with {settings}")
        marks = ("skipped", "failure", "error")
        results = {}
        for case in ElementTree.parse(report).iter("testcase"):
            name = case.get("name")
            while name in results:  # a module may run a test twice
                name += " again"
            results[name] = next((m for m in marks if case.find(m) is not None), "passed")
        return results


def main():
    modules = sys.argv[2:] or MODULES
    preloaded = {"LD_PRELOAD": os.path.abspath(sys.argv[1]), "WEFT_REQUIRE": "1"}
    # The tests mostly sleep.
    with on_chosen_libc(sys.executable) as python, concurrent.futures.ThreadPoolExecutor() as pool:
        native, weft = pool.map(functools.partial(outcomes, python, modules), ({}, preloaded))
    for where, results in (("kernel threads", native), ("weft", weft)):
        kinds = list(results.values())
        print(where, {kind: kinds.count(kind) for kind in sorted(set(kinds))})
    if "passed" not in native.values():
        return "no test passed on kernel threads"
    differences = [
        f"{name}: {native.get(name)} on kernel threads, {weft.get(name)} under weft"
        for name in sorted(native | weft)
        if native.get(name) != weft.get(name)
    ]
    return "\n".join(differences) or 0


if __name__ == "__main__":
    sys.exit(main())
