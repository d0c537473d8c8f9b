"""`weft trace cpu`, `locks` and `syscalls`, held against loads whose truth is known."""
import gzip
import json
import os
import re
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from subprocess import PIPE
from xml.etree import ElementTree

from harness import UNPRIVILEGED, WEFT, functions, main, weft
from test_trace import TraceCase

WORK = os.path.abspath(os.environ["WORK"])
PLACES = {"virtual": {"WEFT_POLICY": "virtual"}, "leased": {"WEFT_POLICY": "kernel"},
          "promoted": {"PROMOTED": "1"}, "native": {}}
LIGHT, LIGHT_AS_TEXT = "<l&ight;'\n\ufffd>", "<l&ight;'?\ufffd>"
GENERATED = "Lapp;run</script>?"
SVG = "{http://www.w3.org/2000/svg}"


def varints(data):
    value = shift = 0
    for end, byte in enumerate(data, 1):
        value, shift = value | (byte & 0x7f) << shift, shift + 7
        if byte < 0x80:
            yield value, end
            value = shift = 0


def fields(data):
    """A protocol buffer's values, by the number of their field."""
    found, data = defaultdict(list), memoryview(data)
    while data:
        numbers = varints(data)
        (key, _), (value, end) = next(numbers), next(numbers)
        length = value if key & 7 else 0
        found[key >> 3].append(data[end:end + length] if key & 7 else value)
        data = data[end + length:]
    return found


def read_pprof(path):
    """Each sample as (thread, innermost function, values by measure)."""
    profile = fields(gzip.decompress(path.read_bytes()))
    texts = [bytes(text).decode() for text in profile[6]]
    measures = [texts[fields(measure)[1][0]] for measure in profile[1]]
    names = {f[1][0]: texts[f[2][0]] for f in map(fields, profile[5])}
    places = {p[1][0]: names[fields(p[4][0])[1][0]] for p in map(fields, profile[4])}
    return [(texts[fields(sample[3][0])[2][0]], places[next(varints(sample[1][0]))[0]],
             dict(zip(measures, (value for value, _ in varints(sample[2][0])))))
            for sample in map(fields, profile[2])]


def time_in(sites, function):
    return sum(site["total_ns"] for site in sites if function in functions(site["frames"]))


class WorkCase(TraceCase):
    def work(self, name, amount, place="virtual", **environment):
        launcher = [] if place == "native" else [WEFT, "run", "--require", "--carriers=2", "--"]
        load = self.spawn([*launcher, WORK, name, amount], stdin=PIPE, stdout=PIPE,
                          env={**os.environ, **PLACES[place], **environment})
        self.addCleanup(Path(f"/tmp/perf-{load.pid}.map").unlink, missing_ok=True)
        self.assertEqual(load.stdout.readline(), f"ready {load.pid}\n")
        return load

    def folder(self):
        return Path(self.enterContext(tempfile.TemporaryDirectory()))

    def text(self, load, *words):
        tracer = self.attach(load, *words)
        truth = self.go(load)
        return self.finish(tracer), truth

    def folded(self, text):
        self.assertRegex(text, r"\A([^\x00-\x1f]+ \d+\n)+\Z")
        return {stack: int(us) for stack, us in (line.rsplit(" ", 1) for line in text.splitlines())}

    def check_place(self, load, place, report):
        self.assertEqual(report["runtime"], "kernel" if place == "native" else "weft")
        if place == "native":
            return
        counters = self.json("stat", "-p", load.pid)["counters"]
        self.assertEqual(counters["leases"]["policy"] > 0, place == "leased")
        self.assertEqual(counters["promotions"]["namespace"] > 0, place == "promoted")


class Cpu(WorkCase):
    def test_shares_by_thread_and_stack(self):
        for place in PLACES:
            with self.subTest(place):
                load = self.work("shares", 700, place)
                report, truth = self.trace(load, "cpu", "-F", "1999 Hz")
                self.check_place(load, place, report)
                endings = {"heavy": ["grind", "sort_rows", "compute"],
                           LIGHT: ["grind", "hash_rows", "compute"], "compiled": [GENERATED]}
                times = [sum(stack["total_ns"] for stack in report["stacks"]
                             if stack["name"] == name
                             and functions(stack["frames"])[:len(ending)] == ending)
                         for name, ending in endings.items()]
                # Of the program's time: weft's own grows with the machine's load.
                for own, share in zip(times, (0.6, 0.3, 0.1)):
                    self.assertAlmostEqual(own / report["program_ns"], share, delta=0.05, msg=times)
                whole = sum(stack["total_ns"] for stack in report["stacks"])
                self.assertAlmostEqual(whole / truth["cpu_ns"], 1, delta=0.25)

    def test_the_kernels_share_and_wefts(self):
        report, _ = self.trace(self.work("kernel-then-weft", 1000), "cpu", "-F1999", "--per=thread")
        reader, players = ([s for s in report["stacks"] if s["name"] == name]
                           for name in ("reader", "player"))
        in_kernel = [s for s in reader if s["frames"][0]["module"] == "[kernel]"
                     and "ksys_read" in functions(s["frames"])]
        self.assertGreater(time_in(in_kernel, "read_zeros"), 0.7 * time_in(reader, "read_zeros"))
        self.assertEqual(time_in(in_kernel, "[weft]"), 0)
        self.assertGreaterEqual(report["kernel_ns"] + 1000, time_in(in_kernel, "read_zeros"))
        self.assertGreater(time_in(players, "[weft]"), 0.5 * time_in(players, "hand_off"))
        self.assertAlmostEqual(report["weft_ns"], time_in(report["stacks"], "[weft]"), delta=1000)
        self.assertEqual(len({stack["id"] for stack in players}), 2)

    def test_each_format_holds_the_same_profile(self):
        folder, load = self.folder(), self.work("shares", 300)
        tracers = [self.attach(load, "cpu", "-F997", "--json", "-o", folder / name)
                   for name in ("a.PB.GZ", "a.svg", "a.txt")]
        self.go(load)
        totals = [sum(s["total_ns"] for s in json.loads(self.finish(tracer))["stacks"])
                  for tracer in tracers]
        samples = read_pprof(folder / "a.PB.GZ")
        self.assertEqual(sum(values["cpu"] for _, _, values in samples), totals[0])
        self.assertLessEqual({(LIGHT_AS_TEXT, "grind"), ("compiled", GENERATED)},
                             {sample[:2] for sample in samples})
        picture = ElementTree.parse(folder / "a.svg").getroot()
        widths = {box.find(SVG + "text").text: float(box.get("width")[:-1])
                  for box in picture.findall(SVG + "svg")}
        self.assertEqual(widths["all"], 100)
        self.assertGreater(widths["sort_rows"], widths[LIGHT_AS_TEXT])
        self.assertIn(GENERATED, widths)
        self.assertEqual(len(picture.findall(f".//{SVG}script")), 1)
        self.assertNotRegex((folder / "a.svg").read_text(), r"href|src=|url\(")
        stacks = self.folded((folder / "a.txt").read_text())
        self.assertAlmostEqual(sum(stacks.values()), totals[2] / 1000, delta=len(stacks))
        self.assertTrue(any(s.endswith(";Lapp:run</script>?_[j]") for s in stacks), stacks)

    def test_chosen_threads_of_a_command(self):
        result = weft("trace", "cpu", "-F997", "--thread", "hea*, 1", "--format=html", "--",
                      "sh", "-c", f"{WORK} shares 400 & wait; rm /tmp/perf-$!.map")
        self.assertTrue(result.stdout.startswith("<!doctype html>"), result.stderr)
        self.assertIn(">sort_rows<", result.stdout)
        self.assertNotIn("hash_rows", result.stdout)
        self.assertRegex(result.stderr, r"(?s)ready.*samples, .* program \d")


class Locks(WorkCase):
    def test_waits_and_the_holder(self):
        for place in PLACES:
            with self.subTest(place):
                load = self.work("hoarding", 20, place)
                report, truth = self.trace(load, "locks", "--idle")
                self.check_place(load, place, report)
                lock = report["locks"][0]
                self.assertEqual((lock["kind"], lock["variable"]), ("mutex", "ledger"))
                for seen in lock["total_ns"], time_in(lock["waiters"], "deposit"):
                    self.assertAlmostEqual(seen / truth["waited_ns"], 1, delta=0.1)
                self.assertAlmostEqual(time_in(lock["holders"], "hoard") / truth["hoarded_ns"], 1,
                                       delta=0.1)
                idlers = {word["variable"]: word["kind"] for word in report["idle"]
                          if time_in(word["waiters"], "idle")}
                self.assertEqual(sorted(idlers.values()), ["condition", "event", "event"], idlers)
                self.assertEqual({word["kind"] for word in report["locks"]}, {"mutex"})

    def test_a_sample_of_stacks_shares_out_a_storm(self):
        report, truth = self.trace(self.work("storm", 200), "locks")
        lock, whole = report["locks"][0], sum(truth.values())
        self.assertAlmostEqual(lock["total_ns"] / whole, 1, delta=0.1)
        for door, waited_ns in truth.items():
            self.assertAlmostEqual(time_in(lock["waiters"], door), waited_ns, delta=whole / 10)
        self.assertEqual(report["idle"], [])

    def test_waits_that_never_end(self):
        load = self.work("stuck", 0)
        tracer = self.attach(load, "locks", "--json")
        truth = self.go(load)
        self.eventually(lambda: self.json("dump", "-p", load.pid)["threads"],
                        lambda threads: [t["reason"] for t in threads].count("futex") == 2)
        locks = {lock["kind"]: lock for lock in json.loads(self.finish(tracer))["locks"]
                 if lock["ongoing"]}
        self.assertEqual(sorted(locks), ["mutex", "rwlock"])
        self.assertTrue(all(time_in(lock["waiters"], "starve") for lock in locks.values()))
        self.assertEqual([h["id"] for h in locks["mutex"]["holders"]], [truth["holder"]])

    def test_folded_stacks_leave_out_idle_threads(self):
        stacks = list(self.folded(self.text(self.work("hoarding", 5), "locks")[0]))
        self.assertRegex(stacks[0], r"^\[waited\];customer;.*;deposit;.*;\[mutex ledger\]$")
        self.assertRegex(next(stack for stack in stacks if stack.startswith("[held]")),
                         r"^\[held\];hoarder;.*;hoard;.*\[mutex ledger\]$")
        self.assertNotIn("[idle]", "".join(stacks))


class Calls(WorkCase):
    def clerk(self, place="virtual"):
        self.journal = self.folder() / 'jour"nal;\n\033'
        return self.work("calls", 100, place, JOURNAL=str(self.journal))

    def test_each_place_shows_the_calls_that_the_kernel_does(self):
        counts = {}
        for place, slow, waiting in (("native", "kernel", "kernel"), ("virtual", "pool", "poller"),
                                     ("leased", "leased", "leased"),
                                     ("promoted", "promoted", "promoted")):
            with self.subTest(place):
                load = self.clerk(place)
                report, truth = self.trace(load, "syscalls", "--thread", "clerk?")
                rows = {row["syscall"]: row for row in report["calls"]}
                lines = [line for line in report["lines"] if line["id"] == truth["id"]]
                # What follows the report may come after the trace, and malloc's calls vary.
                counts[place] = Counter(line["syscall"] for line in lines) - Counter(
                    dict.fromkeys(["mmap", "munmap", "mprotect", "madvise", "rt_sigprocmask",
                                   "futex", "write", "exit"], 100))
                self.assertEqual(counts[place], counts["native"])
                self.assertEqual(rows["pwrite64"]["count"], 100)
                for call in "openat", "pwrite64", "fsync", "close":
                    self.assertEqual([f["file"] for f in rows[call]["files"]], [str(self.journal)])
                self.assertEqual(rows["fsync"]["routes"], {slow: 1})
                self.assertIn(waiting, rows["read"]["routes"])
                self.assertAlmostEqual(rows["read"]["total_ns"] / truth["read_ns"], 1, delta=0.1)
                self.assertRegex(rows["read"]["files"][0]["file"], r"^pipe:\[\d+\]$")
                self.assertRegex(rows["shutdown"]["files"][0]["file"],
                                 rf"^tcp:127.0.0.1:\d+->127.0.0.1:{truth['port']}$")
                self.assertEqual([(line["syscall"], line["file"], line["error"])
                                  for line in lines if line["error"]],
                                 [("access", "/no/such", "ENOENT")])

    def test_wefts_own_calls_are_left_out_from_the_start(self):
        def calls(*words):
            report = self.json("trace", "syscalls", *words, "--", WORK, "jobs", 1)
            return {row["syscall"]: row["count"] for row in report["calls"]}

        native, virtual = calls("--native"), calls()
        for call in "clone", "clone3", "clock_nanosleep", "wait4", "exit_group":
            self.assertEqual(virtual[call], native[call], call)
        self.assertLessEqual(set(virtual) - set(native), {"getcwd"})  # the loader's

    def test_the_table_the_lines_and_the_stacks(self):
        load = self.clerk()
        tracers = [self.attach(load, "syscalls", *words) for words in (
            [], ["--thread=clerk*"], ["--format=folded", "--threshold=50ms"])]
        truth = self.go(load)
        table, lines, stacks = map(self.finish, tracers)
        journal = re.escape(f'{self.journal.parent}/jour"nal;??')
        self.assertNotRegex(table + lines, r"[\x00-\x09\x0b-\x1f]")
        self.assertRegex(table, rf" 1 +0 .* fsync +pool=1\n.* {journal}\n")
        self.assertRegex(lines,
                         rf'{truth["id"]} "clerk\?" pwrite64\(\d+<{journal}>, \w+, 6, 0\) = 6')
        self.assertRegex(lines, r'access\("/no/such", 0\) = -1 ENOENT <.*s \w+>')
        waits = sum(us for stack, us in self.folded(stacks).items()
                    if re.search(r";await_orders;.*;\[read\];\[pipe:", stack))
        self.assertAlmostEqual(waits * 1000 / truth["read_ns"], 1, delta=0.1)
        self.assertGreaterEqual(min(us for stack, us in self.folded(stacks).items()), 50_000)


class Views(WorkCase):
    def test_each_finds_its_load(self):
        """Brief enough for an emulated kernel."""
        report, _ = self.trace(self.work("shares", 300), "cpu", "-F499")
        self.assertTrue(time_in(report["stacks"], "sort_rows"), report)
        journal = self.folder() / "journal"
        report, _ = self.trace(self.work("calls", 1, JOURNAL=str(journal)), "syscalls")
        self.assertEqual([f["file"] for row in report["calls"] for f in row["files"]
                          if row["syscall"] == "fsync"], [str(journal)])
        report, _ = self.trace(self.work("hoarding", 3), "locks")
        self.assertTrue(any(time_in(lock["holders"], "hoard") for lock in report["locks"]), report)


class Refusals(WorkCase):
    def test_wrong_lines_and_missing_rights(self):
        for message, words in (("does not take --idle", "cpu --idle"),
                               ("does not take --per node", "locks --per node"),
                               ("bad frequency '0'", "cpu -F0"), ("ids or names", "cpu --thread=,"),
                               ("none of: folded", "cpu --format png"),
                               ("--json needs stdout", "cpu --json --format pprof"),
                               ("--json needs stdout", "timeline --json -o -")):
            self.refused(2, message, "trace", *words.split(), "--", "true")
        kept = self.folder() / "kept.svg"
        kept.write_text("old")
        for view in "cpu", "locks", "syscalls":
            self.refused(1, "CAP_BPF and CAP_PERFMON", "trace", view, "-o", kept, "--", "true",
                         prefix=UNPRIVILEGED)
        self.assertEqual(kept.read_text(), "old")
        self.refused(1, "No space", "trace", "cpu", "--format=pprof", "-o/dev/full", "--", "true")


if __name__ == "__main__":
    main(needs_root=True)
