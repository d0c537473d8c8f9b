"""Usage: structure.py LIBRARY. Holds what the runtime shares with a program."""
import re
import subprocess
import sys
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
# The compiler's start-up files add these, and its hardening of liburing the last.
TOOLCHAIN_IMPORTS = {"_ITM_deregisterTMCloneTable", "_ITM_registerTMCloneTable", "__cxa_finalize",
                     "__gmon_start__", "__stack_chk_fail"}
MOST_TLS_BYTES = 64


def describe(*tool):
    return subprocess.check_output([*tool, sys.argv[1]], text=True)


def symbols(which):
    names = describe("nm", "--dynamic", "--format=just-symbols", which).split()
    return {name.partition("@")[0] for name in names}


def listed(name):
    return set(re.sub("#.*", "", (HERE / name).read_text()).split())


class Structure(unittest.TestCase):
    def test_imports(self):
        self.assertEqual(symbols("--undefined-only") - TOOLCHAIN_IMPORTS - listed("imports.txt"),
                         set())

    def test_exports(self):
        self.assertEqual(symbols("--defined-only"), listed("exports.txt"))

    def test_it_loads_first_and_brings_no_other_library(self):
        dynamic = describe("readelf", "--dynamic")
        self.assertEqual(set(re.findall(r"\(NEEDED\).*\[(.*?)\.so", dynamic)) - {"ld-linux-x86-64"},
                         {"libc"})
        self.assertRegex(dynamic, r"\(SONAME\).*\[libweft\.so\.0\]")
        self.assertRegex(dynamic, r"\(FLAGS_1\).*NOW NODELETE INITFIRST")

    def test_it_asks_for_nothing_newer_than_the_oldest_glibc(self):
        versions = re.findall(r"Name: GLIBC_2\.(\d+)", describe("readelf", "--version-info"))
        self.assertLessEqual(max(map(int, versions)), 34)

    def test_it_asks_for_little_tls_and_no_executable_stack(self):
        segments = {fields[0]: fields for line in describe("readelf", "-lW").splitlines()
                    if (fields := line.split())}
        self.assertEqual(segments["GNU_STACK"][6], "RW")
        if "TLS" in segments:
            self.assertLessEqual(int(segments["TLS"][5], 16), MOST_TLS_BYTES)


unittest.main(argv=sys.argv[:1])
