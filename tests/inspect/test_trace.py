"""The eBPF views, loaded into the kernel and held against loads whose truth is known."""
import json
import os
import re
import signal
import tempfile
from collections import defaultdict
from subprocess import PIPE

from harness import LOAD, PATIENCE, UNPRIVILEGED, WEFT, Case, functions, main, weft

MILLISECOND = 1_000_000
HAND_OFFS = int(os.getenv("HAND_OFFS", "20000"))


class TraceCase(Case):
    def attach(self, load, *words):
        tracer = self.spawn([WEFT, "trace", *words, "-v", "-p", load.pid], stdout=PIPE, stderr=PIPE)
        said = [tracer.stderr.readline()]
        while "tracing process" not in said[-1]:
            self.assertTrue(said[-1], "".join(said))
            said.append(tracer.stderr.readline())
        return tracer

    def finish(self, tracer):
        tracer.send_signal(signal.SIGINT)
        output, errors = tracer.communicate(timeout=PATIENCE)
        self.assertEqual(tracer.returncode, 0, errors)
        return output

    def trace(self, load, *words):
        """Returns the report, and what the load itself measured."""
        tracer = self.attach(load, *words, "--json")
        truth = self.go(load)
        report = json.loads(self.finish(tracer))
        self.assertEqual(report["lost"], 0)
        return report, truth


class Switches(TraceCase):
    def setUp(self):
        self.keep_threads_virtual()

    def test_switches_on_leases_are_counted_too(self):
        for policy in "auto", "kernel":
            result = weft("trace", "switches", "--json", "--", LOAD, "naps", 20,
                          WEFT_POLICY=policy, WEFT_STATS="1")
            report = json.loads(result.stdout.splitlines()[-1])
            self.assertIn(f"scheduler switches={report['virtual_switches']} ", result.stderr)
            self.assertGreaterEqual(report["reasons"]["sleep"], 20)

    def test_each_hand_off_of_a_command_is_one_switch(self):
        result = weft("trace", "switches", "--json", "--", LOAD, "hand-offs", HAND_OFFS,
                      WEFT_CARRIERS="1", WEFT_STATS="1")
        report = json.loads(result.stdout.splitlines()[-1])
        self.assertEqual(report["runtime"], "weft")
        self.assertIn(f"scheduler switches={report['virtual_switches']} ", result.stderr)
        self.assertAlmostEqual(report["virtual_switches"], HAND_OFFS, delta=HAND_OFFS / 100)
        self.assertAlmostEqual(report["reasons"]["futex"], HAND_OFFS, delta=HAND_OFFS / 20)
        self.assertEqual(report["reasons"]["channel"], 0)
        self.assertEqual({t["name"] for t in report["threads"][:2]}, {"load", "answer"})

    def test_kernel_switches_agree_with_getrusage(self):
        for native in (True, False):
            report, usage = self.trace(self.start("hand-offs", HAND_OFFS, native), "switches")
            self.assertEqual(report["runtime"], "kernel" if native else "weft")
            self.assertEqual(report["virtual_switches"] == 0, native)
            if native:
                self.assertGreater(report["kernel_switches"], HAND_OFFS / 2)
            # The trace starts before the load's own count, and ends after it.
            for kind in ("voluntary", "involuntary"):
                self.assertAlmostEqual(report[f"kernel_{kind}"], usage[kind],
                                       delta=usage[kind] / 100 + (20 if native else 200))

    def test_steals_and_moves_agree_with_the_program(self):
        result = weft("trace", "switches", "--json", "--", LOAD, "triangle", 300,
                      WEFT_CARRIERS="2", WEFT_STATS="1")
        truth, report = map(json.loads, result.stdout.splitlines()[-2:])
        steals = int(re.search(r" steals=(\d+)", result.stderr)[1])
        self.assertAlmostEqual(report["steals"], steals, delta=4)  # each carrier's first and last
        self.assertGreater(truth["moves"], 0)
        self.assertGreaterEqual(report["carrier_moves"], truth["moves"])
        # The load does not see its main thread move, nor a move that a preemption undoes.
        unseen = 10 + 2 * report["reasons"]["preempted"]
        self.assertLessEqual(report["carrier_moves"], truth["moves"] + unseen)

    def test_a_sample_estimates_the_whole(self):
        report, _ = self.trace(self.start("hand-offs", 200_000, carriers=1), "switches", "--sample")
        self.assertAlmostEqual(report["virtual_switches"], 200_000, delta=4000)

    def test_children_are_followed(self):
        load = self.start("in-child", HAND_OFFS, carriers=1)
        early = self.attach(load, "switches", "--json")
        print(file=load.stdin, flush=True)
        child = int(load.stdout.readline().split()[1])
        late = self.attach(load, "switches", "--json")
        self.go(load)
        for tracer in (early, late):
            report = json.loads(self.finish(tracer))
            self.assertAlmostEqual(report["virtual_switches"], HAND_OFFS, delta=HAND_OFFS / 100)
            self.assertEqual(report["threads"][0]["pid"], child)

    def test_a_program_that_a_script_starts_is_followed(self):
        script = f"for i in $(seq 100); do /bin/true; done; {LOAD} hand-offs {HAND_OFFS}; true"
        load = self.spawn([WEFT, "trace", "switches", "--json", "--", "sh", "-c", script],
                          stdin=PIPE, stdout=PIPE, env={**os.environ, "WEFT_CARRIERS": "1"})
        self.assertIn("ready", load.stdout.readline())
        report = json.loads(load.communicate("\n", timeout=PATIENCE)[0].splitlines()[-1])
        self.assertAlmostEqual(report["virtual_switches"], HAND_OFFS, delta=HAND_OFFS / 100)

    def test_other_processes_are_left_out(self):
        tracer = self.attach(self.start("crowd", 1), "switches", "--json")
        self.go(self.start("hand-offs", HAND_OFFS))
        self.assertLess(json.loads(self.finish(tracer))["virtual_switches"], 5)

    def test_in_a_pid_namespace(self):
        report = self.json("trace", "switches", "--", LOAD, "hand-offs", HAND_OFFS,
                           prefix=["unshare", "-pf", "--mount-proc"], WEFT_CARRIERS="1")
        self.assertAlmostEqual(report["virtual_switches"], HAND_OFFS, delta=HAND_OFFS / 100)
        self.assertLess(report["threads"][0]["pid"], 10)


class Latency(TraceCase):
    def test_a_planted_delay_shows(self):
        self.keep_threads_virtual()
        report, truth = self.trace(self.start("delay", 300, carriers=1), "latency", "--per=thread")
        victim = next(t for t in report["threads"] if t["name"] == "victim")
        self.assertAlmostEqual(victim["count"], 300, delta=30)
        self.assertGreater(victim["p50_ns"], truth["held_ns"] * 0.85)
        self.assertLess(victim["p50_ns"], truth["delayed_ns"] * 1.15)
        self.assertLessEqual(victim["p50_ns"], report["p99_ns"])
        self.assertLessEqual(report["p99_ns"], report["max_ns"])

    def test_groups_add_up(self):
        for per in ("carrier", "node"):
            report, _ = self.trace(self.start("delay", 50), "latency", "--per", per.upper())
            self.assertGreater(report["count"], 0)
            self.assertEqual(sum(group["count"] for group in report[per + "s"]), report["count"])

    def test_kernel_threads_wait_once_for_each_switch(self):
        report, usage = self.trace(self.start("hand-offs", HAND_OFFS, native=True), "latency")
        switches = usage["voluntary"] + usage["involuntary"]
        self.assertAlmostEqual(report["count"], switches, delta=switches / 50)
        self.assertEqual(report["p50_ns"], report["kernel"]["p50_ns"])
        self.assertGreater(report["p50_ns"], 0)


class Stalls(TraceCase):
    def setUp(self):
        self.keep_threads_virtual()

    def longest(self, report, name):
        return max((s for s in report["stalls"] if s["name"] == name),
                   key=lambda stall: stall["duration_ns"])

    def test_a_hog_is_named(self):
        report, _ = self.trace(self.start("stalls", 300), "stalls", "--threshold", "20 MS")
        stall = self.longest(report, "hog")
        self.assertGreater(stall["duration_ns"], 280 * MILLISECOND)
        self.assertFalse(stall["ongoing"])
        starved = stall["preempted_ns"] > stall["duration_ns"] / 2
        self.assertEqual(stall["cause"], "kernel_preempted" if starved else "computing")
        self.assertIn("hog", functions(stall["frames"]))

    def test_a_leased_thread_holds_no_carrier(self):
        load = self.leased_mixture()
        report = self.json("trace", "stalls", "-t", "20ms", "-p", load.pid, 1.5, 1)
        self.assertEqual(report["stalls"], [])
        # Nor is the run a stall when it ends, together with the lease.
        tracer = self.attach(load, "stalls", "--json", "-t", "20ms")
        self.output("set", "-p", load.pid, "--policy=virtual")
        self.await_leases(load, 0)
        stalls = json.loads(self.finish(tracer))["stalls"]
        self.assertEqual([s for s in stalls if s["duration_ns"] > 1500 * MILLISECOND], [])

    def test_a_short_epilogue_is_not_blamed(self):
        report, _ = self.trace(self.start("epilogues", 300), "stalls", "-t", "20ms")
        stacks = [functions(stall["frames"]) for stall in report["stalls"]
                  if stall["name"] == "winder" and stall["duration_ns"] > 280 * MILLISECOND]
        self.assertEqual([stack[:2] for stack in stacks], [["burn", "hog_then_wind_up"]] * 7)

    def test_a_hog_that_never_ends_is_named(self):
        load = self.start("spin", 1_000_000)
        text = self.output("trace", "stalls", "-t", "20ms", "-p", load.pid, 1.5, 1)
        self.assertRegex(text, r'"hog" has been holding weft-\d+ for .*\n(    #.*\n)*.* hog ')

    def test_a_carrier_that_sleeps_in_the_kernel_is_explained(self):
        report, _ = self.trace(self.start("block", 300), "stalls", "-t", "20ms")
        for name, cause, call, function in (("caller", "syscall", "uname", "call_slowly"),
                                            ("toucher", "page_fault", None, "touch_slowly")):
            stall = self.longest(report, name)
            self.assertEqual((stall["cause"], stall["syscall"]), (cause, call))
            self.assertGreater(stall["blocked_ns"], 250 * MILLISECOND)
            self.assertIn(function, functions(stall["frames"]))


class Waits(TraceCase):
    def test_folded_stacks_add_up_to_the_sleep(self):
        load = self.start("naps", 20)
        tracer = self.attach(load, "offcpu")
        slept_us = self.go(load)["slept_ns"] / 1000
        lines = self.finish(tracer).splitlines()
        self.assertTrue(all(re.fullmatch(r"[^\x00-\x1f]+;\[\w+\] \d+", line) for line in lines))
        naps = [line for line in lines if ";napper;nap;" in line and "[sleep]" in line]
        self.assertEqual(len(naps), 1, lines)
        self.assertTrue(naps[0].startswith('nap:?"per\\?;'), naps)
        self.assertTrue(0.95 * 200_000 < int(naps[0].split()[-1]) <= slept_us, naps)

    def test_a_timeline_has_every_slice_and_no_overlap(self):
        self.keep_threads_virtual()
        file = self.enterContext(tempfile.NamedTemporaryFile())
        report, _ = self.trace(self.start("naps", 20), "timeline", "-o", file.name)
        events = json.load(file)["traceEvents"]
        names = {e["tid"]: e["args"]["name"] for e in events if e["ph"] == "M"}
        slices, ends = [e for e in events if e["ph"] == "X"], defaultdict(float)
        self.assertEqual(len(slices), report["slices"])
        for event in slices:
            self.assertGreaterEqual(event["ts"], ends[event["tid"]])
            ends[event["tid"]] = event["ts"] + event["dur"]
        naps = [e for e in slices if e["args"].get("left_for") == "sleep"]
        self.assertGreaterEqual(len(naps), 20)
        self.assertEqual({e["name"] for e in naps}, {'nap;\n"per\\\x1b'})
        self.assertTrue(all(names[e["tid"]].startswith("weft-") for e in naps))

    def test_a_timeline_shows_the_kernel_preempting_a_carrier(self):
        self.keep_threads_virtual()
        file = self.enterContext(tempfile.NamedTemporaryFile())
        one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
        self.start("spin", 1_000_000, native=True, prefix=one_cpu)
        load = self.start("stalls", 200, carriers=1, prefix=one_cpu)
        self.trace(load, "timeline", "-o", file.name)
        lost_us = sum(e["dur"] for e in json.load(file)["traceEvents"] if e.get("cat") == "kernel")
        self.assertGreater(lost_us, 200_000 / 4)  # its rival gets about half of the CPU


class CommandLine(TraceCase):
    def test_one_line_for_each_interval(self):
        load = self.start("crowd", 1)
        lines = self.output("trace", "latency", "--json", "-p", load.pid, "50ms", 3).splitlines()
        self.assertEqual([json.loads(line)["runtime"] for line in lines], ["weft"] * 3)

    def test_the_end_of_the_process_ends_the_trace(self):
        load = self.start("crowd", 1)
        tracer = self.attach(load, "switches")
        load.kill()
        self.assertIn("kernel switches", tracer.communicate(timeout=PATIENCE)[0])
        self.assertEqual(tracer.returncode, 0)

    def test_the_status_is_that_of_the_command(self):
        self.assertEqual(weft("trace", "switches", "--", "sh", "-c", "exit 7").returncode, 7)
        self.assertEqual(weft("trace", "switches", "--native", "--", "/no/such").returncode, 127)

    def test_lost_events_are_reported(self):
        self.keep_threads_virtual()
        load = self.start("hand-offs", HAND_OFFS, carriers=1)
        tracer = self.attach(load, "offcpu", "--json", "-t", "1us")
        tracer.send_signal(signal.SIGSTOP)
        self.go(load)
        tracer.send_signal(signal.SIGCONT)
        report = json.loads(self.finish(tracer))
        self.assertGreater(report["lost"], 0)
        self.assertLessEqual(report["lost"] + sum(w["count"] for w in report["waits"]),
                             HAND_OFFS * 1.01)

    def test_refusals(self):
        native = self.start("alone", 0, native=True)
        self.refused(1, "not under weft", "trace", "stalls", "-p", native.pid)
        self.refused(1, "CAP_BPF", "trace", "latency", "--", "true", prefix=UNPRIVILEGED)
        self.refused(1, "cannot write /no/such", "trace", "timeline", "-o/no/such", "--", "true")
        self.refused(2, "none of: cpu", "trace", "latenzy", "-p", native.pid)
        self.refused(2, "does not take --per", "trace", "stalls", "--per=node", "--", "true")
        self.refused(2, "either -p PID or", "trace", "latency")

    def test_the_probes_work_from_bpftrace(self):
        self.keep_threads_virtual()
        load = self.start("hand-offs", HAND_OFFS, carriers=1)
        script = ('usdt:*:weft:run /str(arg1) == "answer"/ { @runs = count(); }'
                  'interval:ms:100 { printf("attached\\n"); }')
        tracer = self.spawn(["bpftrace", "-B", "none", "-p", load.pid, "-e", script],
                            stdout=PIPE, stderr=PIPE)
        self.assertIn("attached\n", iter(tracer.stdout.readline, ""))
        self.go(load)
        runs = int(re.search(r"@runs: (\d+)", self.finish(tracer))[1])
        self.assertAlmostEqual(runs, HAND_OFFS / 2, delta=HAND_OFFS / 100)


if __name__ == "__main__":
    main(needs_root=True)
