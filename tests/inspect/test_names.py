"""Names that the user docs show are promises. names.txt lists them by the place that offers each,
so one that goes from the product fails here, even if it goes from the docs too."""
import json
import os
import re
import subprocess
import textwrap
import unittest
from pathlib import Path

from harness import LOAD, Case, main, weft
from test_profiles import WorkCase

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
LIBRARY = os.environ["LIBRARY"]
PAGES = [ROOT / "README.md", *(page for page in ROOT.glob("docs/*.md")
                               if page.stem not in ("architecture", "developing"))]
WORD = r"-{0,2}\b\w[\w-]*"
CODE = re.findall(r"(?s)```.*?```|`.*?`", "".join(page.read_text() for page in PAGES))
SHOWN = set(re.findall(WORD, " ".join(CODE)))
PROMISED = {place: set(names.split()) for place, names in
            re.findall(r"(?m)^\[(.*)\]\n([^[]*)", (HERE / "names.txt").read_text())}


def text_of(*command):
    return subprocess.check_output(command, text=True)


def keys(value):
    if isinstance(value, dict):
        return set(value) | keys(list(value.values()))
    return set().union(*map(keys, value)) if isinstance(value, list) else set()


class Promises(Case):
    def holds(self, place, offered, shown=SHOWN):
        offered, promised = set(offered), PROMISED.get(place, set())
        with self.subTest(place):
            self.assertFalse(promised - offered, f"gone from {place}")
            new = textwrap.fill(" ".join(sorted(offered & shown - promised)), 100,
                                break_on_hyphens=False)
            if new:
                self.fail(f"the docs show these, so add them to names.txt:\n[{place}]\n{new}")
            self.assertTrue(promised, f"names.txt lists nothing for {place}")


class Library(Promises):
    def test_functions_types_and_macros(self):
        header = text_of("cc", "-E", "-dD", "-P", f"-I{ROOT}/include",
                         f"-I{Path(LIBRARY).parents[1]}/include", ROOT / "include/weft/weft.h")
        declared = set(re.findall(r"(?i)\bweft_\w+", header))
        self.holds("header", declared)
        self.holds("struct weft_options",
                   re.findall(r"(\w+);", re.search(r"struct weft_options \{[^}]*", header)[0]))
        symbols = text_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", LIBRARY)
        self.holds("symbols", re.findall(r"(?m)^weft_\w+", symbols))

    def test_debugger_functions(self):
        script = Path(f"{LIBRARY}-gdb.py").read_text()
        self.holds("gdb", re.findall(r'__init__\("(weft_\w+)"\)', script))

    def test_probes(self):
        notes = text_of("readelf", "--notes", LIBRARY)
        self.holds("probes", re.findall(r"Provider: weft\s+Name: (\w+)", notes))

    def test_variables(self):
        def is_read(name):
            said = weft("run", "true", **{name: "nonsense"}).stderr
            # Any text is a list of patterns, so those show by leaving the program out.
            return name in said and "nonsense" in said or any(
                f"in true: {name} " in weft("run", "-v", "true", **{name: pattern}).stderr
                for pattern in ("true", "false"))

        candidates = {name for name in SHOWN | PROMISED["variables"] if name.startswith("WEFT_")}
        self.assertFalse(is_read("WEFT_NO_SUCH_THING"))
        self.holds("variables", filter(is_read, candidates))

    def test_the_docs_show_no_name_that_never_was(self):
        named = {name for name in SHOWN if re.fullmatch(r"weft_[a-z_]*[a-z]|WEFT_\w*[A-Z]", name)}
        self.assertFalse(named - set().union(*PROMISED.values()))


class Commands(Promises):
    def test_commands_and_flags(self):
        commands = re.findall(r"(?m)^ +([a-z]+)  ", self.output("--help"))
        self.holds("commands", commands)
        for command in commands:
            flags = re.findall(r"(?m)^ +(?:(-\w), )?(--[\w-]+)", self.output(command, "--help"))
            self.holds(f"weft {command}", filter(None, sum(flags, ())))

    def test_statistics(self):
        said = weft("run", "--require", "--stats", LOAD, "hand-offs", 10).stderr
        self.holds("statistics", re.findall(r"(?<=weft: )\w+|\w+(?==)", said))

    def test_json_keys(self):
        load = self.start("deadlock", 1)
        self.holds("dump --json", keys(self.settled_dump(load)))
        self.holds("stat --json", keys(self.json("stat", "-p", load.pid, "10ms", 1)))
        self.holds("why --json", keys(self.json("why", "-p", self.incident("traps", 0).pid,
                                                "--measure", "20ms")))
        native = self.start("crowd", 1, native=True)
        self.holds("advise --json", keys(self.json("advise", "-p", native.pid, 0.1)))

    def test_metrics(self):
        """The docs show all of them, by a pattern."""
        text = self.output("stat", "--prometheus", "-p", self.incident("holders", 1).pid)
        metrics = set(re.findall(r"(?m)(?<=^# TYPE )\w+|\w+(?==\")", text))
        self.holds("metrics", metrics, shown=metrics)


@unittest.skipUnless(os.environ["HAS_BPF"] == "true" and os.geteuid() == 0, "needs eBPF, and root")
class Views(Promises, WorkCase):
    def report(self, load, *words):
        tracer = self.attach(load, *words, "--json")
        self.go(load)
        return keys(json.loads(self.finish(tracer)))

    def test_json_keys(self):
        for view in "latency", "switches":
            reports = [self.report(self.start("hand-offs", 100), view, "--per", unit)
                       for unit in ("thread", "carrier", "node")]
            self.holds(f"trace {view} --json", set().union(*reports))
        self.holds("trace cpu --json", self.report(self.work("shares", 100), "cpu", "--per=thread"))
        self.holds("trace locks --json",
                   self.report(self.work("hoarding", 2), "locks", "--per=thread"))
        calls = self.report(self.work("jobs", 1), "syscalls", "--per=thread", "--thread=*")
        self.holds("trace syscalls --json", calls - {"direct", "pool", "leased", "unfinished"})
        self.holds("trace offcpu --json", self.report(self.start("naps", 5), "offcpu"))
        self.holds("trace stalls --json", self.report(self.start("stalls", 20), "stalls"))
        self.holds("trace timeline --json",
                   self.report(self.start("naps", 5), "timeline", "--output", os.devnull))


if __name__ == "__main__":
    main()
