"""`weft stat` on a whole service, its metrics, and what it says of kernel threads."""
import json
import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from harness import DENY_PATCHING, INCIDENTS, UNPRIVILEGED, Case, main, weft


def samples(text, metric):
    return sorted(map(float, re.findall(rf"(?m)^weft_{metric}.*\}} (\S+)$", text)))


class Family(Case):
    def test_a_master_stands_for_its_descendants(self):
        master = self.incident("family", 5)
        report = self.json("stat", "-p", master.pid)
        self.assertEqual((report["active"], report["now"]["threads"], report["now"]["carriers"],
                          report["counters"]["threads"]["created"]), (True, 12, 4, 10))
        self.assertEqual([(p["state"], p["now"]["threads"]) for p in report["processes"]],
                         [("dormant", 0), ("active", 6), ("active", 6)])
        self.assertRegex(self.output("stat", "-p", master.pid),
                         rf'(?s)^now threads=12 .*\nprocess {master.pid} "incidents" dormant ')
        alone = self.json("stat", "-p", master.pid, "--no-descendants")
        self.assertEqual((alone["active"], len(alone["processes"])), (False, 1))

    def test_a_child_that_ends_takes_nothing_away(self):
        master = self.incident("family", 5)
        last = self.json("stat", "-p", master.pid)["processes"][-1]["pid"]
        stat = self.watch("stat", "--json", "-p", master.pid, "20ms")
        self.assertEqual(json.loads(stat.stdout.readline())["now"]["threads"], 12)
        os.kill(last, 9)
        report = self.eventually(lambda: json.loads(stat.stdout.readline()),
                                 lambda report: report["now"]["threads"] == 6)
        self.assertEqual(report["counters"]["threads"], {"created": 0, "exited": 0})

    def test_metrics_have_help_and_a_series_for_each_process(self):
        text = self.output("stat", "--prometheus", "-p", self.incident("family", 5).pid)
        self.assertEqual(samples(text, r"threads\{"), [0, 6, 6])
        self.assertEqual(samples(text, "active"), [0, 1, 1])
        self.assertEqual(samples(text, 'processes.*state="active'), [2])
        self.assertEqual([time > 0 for time in samples(text, "carrier_cpu_seconds_total")],
                         [True] * 4)
        names = re.findall(r"(?m)^# TYPE (\w+)", text)
        self.assertEqual(re.findall(r"(?m)^# HELP (\w+) \S.*\.$", text), names)
        self.assertEqual(len(set(names)), len(names))
        series = re.findall(r"(?m)^weft.*\}", text)
        self.assertEqual(len(set(series)), len(series))

    @unittest.skipUnless(shutil.which("promtool"), "needs promtool")
    def test_promtool_finds_no_fault(self):
        for load in self.incident("family", 1), self.incident("holders", 9), self.start("crowd", 1):
            subprocess.run(["promtool", "check", "metrics"], check=True, text=True,
                           input=self.output("stat", "--prometheus", "-p", load.pid))

    def test_a_carriers_load_goes_on_under_a_spare(self):
        load = self.incident("relieved", 0, folder=self.scratch(), carriers=1,
                             WEFT_POLICY="virtual")

        def used_ns():
            return sum(int(path.read_text().split()[0])
                       for path in Path(f"/proc/{load.pid}/task").glob("*/schedstat"))

        earlier = self.eventually(used_ns, lambda ns: ns > 200e6)
        [seen] = self.json("stat", "-p", load.pid)["carrier_cpu_ns"]
        self.assertTrue(earlier / 2 < seen < 2 * used_ns(), (earlier, seen))

    def test_traps_are_counted(self):
        load = self.incident("traps", 5000)
        traps = self.json("stat", "-p", load.pid)["counters"]["sites"]["traps"]
        self.assertAlmostEqual(traps, 5100, delta=100)


@unittest.skipUnless(os.geteuid() == 0, "needs root")
class Cgroup(Case):
    def setUp(self):
        roots = [root for root in map(Path, ("/sys/fs/cgroup", "/sys/fs/cgroup/unified"))
                 if os.access(root / "cgroup.procs", os.W_OK)]
        if not roots:
            self.skipTest("needs a cgroup hierarchy that can be written")
        self.name = f'weft-test-"{os.getpid()}'
        self.top = roots[0] / self.name
        for folder in self.top, self.top / "below":
            folder.mkdir()
            self.addCleanup(folder.rmdir)

    def test_it_covers_those_below_and_leaves_out_the_rest(self):
        loads = [self.start("crowd", 2), self.start("crowd", 4),
                 self.start("crowd", 8, native=True), self.start("crowd", 16)]
        for load in loads[:3]:
            (self.top / "below/cgroup.procs").write_text(str(load.pid))
        (self.top / "cgroup.procs").write_text(str(loads[0].pid))
        for name in self.top, self.name, f" /{self.name}/ ":
            report = self.json("stat", "--cgroup", name)
            self.assertEqual((report["cgroup"], report["now"]["threads"], report["without_weft"]),
                             (f"/{self.name}", 8, 1))
        self.assertIn(f'cgroup="/weft-test-\\"{os.getpid()}/below"}} 5\n',
                      self.output("stat", "--prometheus", "--cgroup", self.name))

    def test_what_cannot_be_read_is_named(self):
        for load in (self.start("crowd", 2, prefix=UNPRIVILEGED),
                     self.start("undumpable", 0, prefix=UNPRIVILEGED)):
            (self.top / "cgroup.procs").write_text(str(load.pid))
        result = weft("stat", "--json", "--cgroup", self.name, prefix=UNPRIVILEGED)
        report = json.loads(result.stdout)
        self.assertEqual((report["now"]["threads"], report["unreadable"]), (3, 1))
        self.assertIn("CAP_SYS_PTRACE", result.stderr)

    def test_wrong_input(self):
        self.refused(1, "no process that can be read", "stat", "--cgroup", self.name)
        for name in "no-such.service", "", "/etc":
            self.refused(1, f"there is no cgroup '{name}'", "stat", "--cgroup", name)
        self.refused(2, "-p PID or --cgroup", "stat", "--cgroup", self.name, "-p", 1)


class KernelThreads(Case):
    def test_a_fallback_fails_but_shows_in_the_metrics(self):
        load = self.incident("names", 0, prefix=DENY_PATCHING, native=True,
                             LD_PRELOAD=os.environ["LIBRARY"])
        if len(os.listdir(f"/proc/{load.pid}/task")) != 4:
            self.skipTest("PR_SET_MDWE needs Linux 6.3")
        self.refused(1, "runs on kernel threads: libc's code cannot be patched",
                     "stat", "-p", load.pid)
        text = self.output("stat", "--prometheus", "-p", load.pid)
        self.assertEqual([samples(text, name) for name in ("active", "fallback", "multiplexing")],
                         [[0], [1], [0]])

    def test_a_program_that_the_settings_leave_out_is_not_under_weft(self):
        load = self.incident("names", 0, WEFT_EXCEPT="incidents")
        self.refused(1, "not under weft", "stat", "-p", load.pid)
        self.refused(1, "WEFT_EXCEPT leaves it out", "why", "-p", load.pid)

    def test_stat_names_the_reason_and_the_call(self):
        self.keep_threads_virtual()
        load = self.incident("holders", 20)
        report = self.json("stat", "-p", load.pid)
        self.assertEqual((report["multiplexing"], report["now"]["promoted"], report["holders"]),
                         (False, 20, [{"threads": 20, "kind": "promoted", "reason": "process",
                                       "call": "prctl(PR_SET_PDEATHSIG)", "inherited": 0}]))
        self.assertIn("hold kernel threads (20 of 21): the reason is process, since "
                      "prctl(PR_SET_PDEATHSIG)\n", self.output("stat", "-p", load.pid))
        text = self.output("stat", "--prometheus", "-p", load.pid)
        self.assertEqual((samples(text, "multiplexing"), samples(text, 'holders.*call="prctl')),
                         ([0], [20]))
        few = self.incident("holders", 2)
        self.assertTrue(self.json("stat", "-p", few.pid)["multiplexing"])
        self.assertNotIn("most threads", self.output("stat", "-p", few.pid))

    def test_a_promotion_that_will_end_has_its_call_too(self):
        self.keep_threads_virtual()
        report = self.json("stat", "--no-descendants", "-p", self.incident("parents", 10).pid)
        self.assertEqual([(h["threads"], h["kind"], h["reason"], h["call"])
                          for h in report["holders"]], [(10, "promoted", "process", "clone")])

    def test_an_heir_has_the_call_that_it_inherits_from(self):
        self.keep_threads_virtual()
        self.assertEqual(self.json("stat", "-p", self.incident("heir", 0).pid)["holders"],
                         [{"threads": 2, "kind": "promoted", "reason": "namespace",
                           "call": "unshare", "inherited": 1}])

    def test_the_runtime_says_so_once(self):
        def said(policy, *incident):
            return weft("run", "-v", "--stats", "--policy", policy, INCIDENTS, *incident).stderr

        text = said("virtual", "holders", 40)
        self.assertEqual(re.findall(r"most threads hold kernel threads \(.*\): (.*)", text),
                         ["the reason is process, since prctl(PR_SET_PDEATHSIG)"])
        self.assertIn("holders count=40 threads=41 reason=process call=prctl(PR_SET_PDEATHSIG)\n",
                      text)
        self.assertRegex(said("kernel", "clerks", 20), "(?s)the reason is policy\n.*call=none\n")
        self.assertNotRegex(said("virtual", "holders", 2), "most threads|holders")


@unittest.skipUnless(os.geteuid() == 0, "needs root")
class PidNamespace(Case):
    def test_counts_are_the_same_from_outside(self):
        self.keep_threads_virtual()
        pid = self.contained("spin", 1_000_000)
        report = self.json("stat", "-p", pid, "0.2", 1)
        self.assertEqual((report["now"]["promoted"], report["now"]["threads"]), (0, 2))
        self.assertGreater(sum(report["carrier_cpu_ns"]), 0)


if __name__ == "__main__":
    main()
