"""Usage: layers.py ARCHIVE. A folder of the runtime uses only itself and those below it.

ARCHIVE holds the runtime without link-time optimization. Its symbols show every call and every use
of a variable, however it was declared. Hooks are pointers that the lower layer owns, so a call
through one is no use of anything above.
"""
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RUNTIME = ROOT / "runtime"
LAYERS = ["base", "arch/patch", "arch", "arch/compat", "numa", "stack",
          "sched/base", "sched", "sched/kernel", "io/fd", "io",
          "syscall/call", "syscall/time", "syscall/signal", "syscall/futex", "syscall/memory",
          "syscall/proc", "syscall/file", "syscall/net", "syscall/thread", "syscall",
          "api/host", "api", "preload"]
# These include nothing, so that base/ can have the CPU's instructions and syscall numbers.
BELOW_BASE = ["arch/instructions.h", "arch/syscalls.h"]
MOST_FILES = 30
SOURCES = [str(path.relative_to(RUNTIME)) for path in RUNTIME.glob("*/**/*")
           if path.suffix in (".c", ".h", ".S", ".inc")]


def rank(path):
    return -1 if path in BELOW_BASE else LAYERS.index(str(Path(path).parent))


def upward_includes(path, text):
    return [f"{path} includes {header}" for header in re.findall(r'#\s*include "(.*)"', text)
            if not header.startswith("weft/") and rank(header) > rank(path)]


def list_symbols(file):
    """Each global symbol's object, name, and whether that object defines it."""
    listing = subprocess.check_output(["nm", "-A", "-g", "--format=posix", file], text=True)
    return [(member, name, kind not in "Uwv")
            for member, name, kind in re.findall(r"(?m)^(.*?)\]?: (\S+) (\w)", listing)]


def runtime_symbols():
    # Meson names an object after its source's path, with underscores for the slashes.
    sources = {f"runtime_{path.replace('/', '_')}.o": path for path in SOURCES}
    return [(sources[member[member.rindex("runtime_"):]], name, defined)
            for member, name, defined in list_symbols(sys.argv[1])]


def upward_uses(symbols):
    homes = {name: path for path, name, defined in symbols if defined}
    return [f"{path} uses {name} of {homes[name]}" for path, name, defined in symbols
            if not defined and name in homes and rank(homes[name]) > rank(path)]


class Layers(unittest.TestCase):
    maxDiff = None

    def test_no_folder_is_crowded(self):
        for folder in LAYERS:
            files = [path for path in (RUNTIME / folder).iterdir() if path.is_file()]
            self.assertIn(len(files), range(1, MOST_FILES + 1), folder)

    def test_no_include_goes_up(self):
        self.assertEqual([fault for path in SOURCES
                          for fault in upward_includes(path, (RUNTIME / path).read_text())], [])

    def test_no_call_goes_up(self):
        symbols = runtime_symbols()
        self.assertEqual({path for path, _, _ in symbols},
                         {path for path in SOURCES if path.endswith((".c", ".S"))})
        self.assertEqual(upward_uses(symbols), [])

    def test_a_planted_upward_call_is_found(self):
        victim = "sched/idle.c"
        text = (RUNTIME / victim).read_text() + "long poller_open(void);\n" \
            "long planted(void) { return poller_open(); }\n"
        with tempfile.NamedTemporaryFile(suffix=".o") as planted:
            subprocess.run(["cc", "-c", "-D_GNU_SOURCE", f"-I{RUNTIME}", "-o", planted.name,
                            "-xc", "-"], input=text, text=True, check=True)
            symbols = [(victim, *rest) for _, *rest in list_symbols(planted.name)]
        self.assertIn(f"{victim} uses poller_open of io/poller.c",
                      upward_uses(runtime_symbols() + symbols))

    def test_a_planted_upward_include_is_found(self):
        self.assertTrue(upward_includes("sched/idle.c", '#include "sched/kernel/monitor.h"'))

    def test_every_locked_function_asserts_its_lock(self):
        functions = [(path, *found) for path in SOURCES for found in re.findall(
            r"(?m)^[a-z][^(;]*?\b(\w+_locked)\([^;{]*\)\n\{\n(.*)", (RUNTIME / path).read_text())]
        self.assertTrue(functions)
        self.assertEqual([(path, name) for path, name, first_line in functions
                          if not first_line.startswith("\tASSERT_")], [])


unittest.main(argv=sys.argv[:1])
