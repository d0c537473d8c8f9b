#!/usr/bin/python3
"""Compares the outcome of each of CPython's thread, signal and polling tests on kernel threads
and under weft. The arguments are libweft.so and, to run fewer, the names of test modules."""

import concurrent.futures
import os
import subprocess
import sys
import tempfile
from xml.etree import ElementTree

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
import sys
assert b"libweft" not in open("/proc/self/maps", "rb").read() or first.native_id >= 1 << 22
from test.libregrtest import main
main()
"""
LIMIT_SECONDS = 600


def outcomes(modules, settings):
    with tempfile.TemporaryDirectory() as scratch:
        report = os.path.join(scratch, "report.xml")
        run = subprocess.run(
            [sys.executable, "-c", PROGRAM, "--junit-xml", report, *modules],
            env={**os.environ, **settings},
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=LIMIT_SECONDS,
            check=False,
        )
        if run.returncode:
            print(run.stdout.decode(errors="replace"))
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
    with concurrent.futures.ThreadPoolExecutor() as pool:  # the tests mostly sleep
        native, weft = pool.map(outcomes, (modules, modules), ({}, preloaded))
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
