"""stat, set, dump, top and advise, which need no privilege."""
import json
import os
import re
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path
from subprocess import PIPE

from harness import CROWD_NAME, PATIENCE, UNPRIVILEGED, WEFT, Case, functions, main, weft


class Stat(Case):
    def test_counts_are_those_of_the_load(self):
        self.keep_threads_virtual()
        load = self.start("hand-offs", 200_000, carriers=1, prefix=UNPRIVILEGED)
        self.go(load)
        report = self.json("stat", "-p", f" {load.pid} ", prefix=UNPRIVILEGED)
        counters = report["counters"]
        self.assertEqual(counters["threads"], {"created": 1, "exited": 1})
        self.assertEqual((report["now"]["threads"], report["now"]["carriers"]), (1, 1))
        for count in (counters["scheduler"]["switches"], sum(counters["switches"].values()),
                      report["latency"]["count"]):
            self.assertAlmostEqual(count, 200_000, delta=2000)

    def test_a_planted_delay_shows_in_the_sampled_histogram(self):
        self.keep_threads_virtual()
        load = self.start("delay", 300, carriers=1)
        self.go(load)
        latency = self.json("stat", "-p", load.pid)["latency"]
        delayed = sum(b["count"] for b in latency["histogram"] if b["below_ns"] > 550_000)
        self.assertAlmostEqual(delayed, 300, delta=60)

    def test_intervals_count_what_they_added(self):
        load = self.start("crowd", 50)
        lines = self.output("stat", "--json", "-p", load.pid, "20ms", 3).splitlines()
        reports = [json.loads(line) for line in lines]
        self.assertEqual([r["counters"]["threads"]["created"] for r in reports], [0, 0, 0])
        self.assertEqual([r["now"]["threads"] for r in reports], [51, 51, 51])

    def test_prometheus_labels_stay_text(self):
        load = self.start("crowd", 5)
        text = self.output("stat", "--prometheus", "-p", load.pid)
        self.assertIn(f'weft_threads{{pid="{load.pid}",name="x\\"y\\\\??"}} 6\n', text)
        label = r'\w+="([^"\\\n]|\\["\\])*"'
        for line in text.splitlines():
            self.assertRegex(line, rf"^(# (TYPE|HELP) .*|weft_\w+\{{({label},?)+\}} [\d.]+)$")

    def test_the_end_of_the_process_is_reported(self):
        load = self.start("crowd", 1)
        stat = self.spawn([WEFT, "stat", "-p", load.pid, "20ms"], stdout=PIPE, stderr=PIPE)
        self.assertIn("threads=2", stat.stdout.readline())
        load.kill()
        self.assertIn("has exited", stat.communicate(timeout=PATIENCE)[1])
        self.assertEqual(stat.returncode, 1)


class Set(Case):
    def test_threads_follow_the_policy(self):
        load = self.start("tickers", 5, prefix=UNPRIVILEGED, WEFT_POLICY="virtual")
        self.assertEqual(self.output("set", "-p", load.pid), "policy virtual\n")
        self.assertEqual(self.output("set", "-p", load.pid, "--policy", " Kernel ",
                                     prefix=UNPRIVILEGED), "policy kernel, was virtual\n")
        report = self.await_leases(load, 5)  # the main thread has not run since
        self.assertEqual((report["policy"], report["now"]["carriers"]), ("kernel", 2))
        self.assertRegex(self.output("stat", "-p", load.pid),
                         r"(?s) leased=5\n.*\nleases( \w+=0)+ policy=5( \w+=0)+\n"
                         r".*\npolicy kernel\n")
        metrics = self.output("stat", "--prometheus", "-p", load.pid)
        for pattern in (r"leased\{.*\} 5", r"leases_policy_total\{.*\} 5",
                        r'policy\{.*policy="kernel"\} 1', r'policy\{.*policy="auto"\} 0'):
            self.assertRegex(metrics, rf"(?m)^weft_{pattern}$")
        self.output("set", "-p", load.pid, "--policy=virtual")
        self.eventually(lambda: self.await_leases(load, 0)["counters"]["leases"],
                        lambda leases: leases["ended"] == 5)

    def test_a_dormant_process_keeps_it_for_its_first_thread(self):
        load = self.start("late-tickers", 3)
        result = weft("set", "-p", load.pid, "--policy=kernel")
        self.assertEqual((result.returncode, result.stdout), (0, "policy kernel, was auto\n"))
        self.assertIn("dormant", result.stderr)
        print(file=load.stdin, flush=True)
        self.assertEqual(self.await_leases(load, 4)["counters"]["leases"]["policy"], 4)

    @unittest.skipUnless(os.geteuid() == 0, "needs another user")
    def test_the_right_to_ptrace_is_enough(self):
        """Without CAP_DAC_OVERRIDE, another user's /proc/PID/mem cannot be opened."""
        load = self.start("other-user", 65534)
        may_trace = ["setpriv", "--bounding-set=-all,+sys_ptrace", "--inh-caps=-all"]
        self.refused(1, "CAP_SYS_PTRACE", "set", "-p", load.pid, "--policy=kernel",
                     prefix=UNPRIVILEGED)
        self.assertEqual(self.output("set", "-p", load.pid, "--policy=virtual", prefix=may_trace),
                         "policy virtual, was auto\n")
        self.assertEqual(self.output("set", "-p", load.pid), "policy virtual\n")
        self.assertEqual(self.json("stat", "-p", load.pid, prefix=may_trace)["policy"], "virtual")

    def test_wrong_input_changes_nothing(self):
        load = self.start("crowd", 1)
        for word in ("fast", "", "kernel,auto"):
            self.refused(2, "none of: auto, virtual, kernel", "set", "-p", load.pid,
                         "--policy", word)
        self.refused(2, "goes after --policy", "set", "-p", load.pid, "kernel")
        self.refused(2, "Give -p PID", "set", "--policy=kernel")
        self.assertEqual(self.output("set", "-p", load.pid), "policy auto\n")
        damaged = self.start("damage", 8, ENTRY="address.policy")
        self.refused(1, "damaged at 'address.policy'", "set", "-p", damaged.pid, "--policy=kernel")


class Dump(Case):
    def test_leased_threads_show_what_they_do(self):
        load = self.leased_mixture()
        wanted = {("reader", "syscall"), ("runner", "running"), ("ticker", "parked")}
        dump = self.eventually(lambda: self.json("dump", "-p", load.pid),
                               lambda d: wanted < {(t["name"], t["state"]) for t in d["threads"]})
        threads = {thread["name"]: thread for thread in dump["threads"]}
        for name in "reader", "runner", "ticker":
            self.assertIn(name, functions(dump["stacks"][threads[name]["stack"]]["frames"]))
        self.assertEqual(threads["ticker"]["reason"], "sleep")
        self.assertRegex(self.output("dump", "-p", load.pid),
                         r'"reader" leased, syscall for .*: read fd \d+ on "pipe:\[\d+\]"\n')

    def test_a_leased_threads_wait_is_timed_from_its_own_beginning(self):
        load = self.leased_mixture()
        self.eventually(lambda: {thread["name"]: thread["for_ns"]
                                 for thread in self.json("dump", "-p", load.pid)["threads"]},
                        lambda ages: 10 * ages["ticker"] < ages["reader"])

    def test_a_deadlock_of_leased_threads_is_named(self):
        load = self.start("deadlock", 1, WEFT_POLICY="kernel")
        dump = self.eventually(lambda: self.json("dump", "-p", load.pid), lambda d: d["deadlocks"])
        self.assertEqual({t["id"] for t in dump["threads"]
                          if t["leased"] and t["name"] == "philosopher"}, set(*dump["deadlocks"]))

    def test_a_planted_deadlock_is_named(self):
        load = self.start("deadlock", 100, prefix=UNPRIVILEGED)
        dump = self.settled_dump(load, prefix=UNPRIVILEGED)
        threads = {thread["id"]: thread for thread in dump["threads"]}
        self.assertEqual(len(threads), 105)
        (cycle,) = dump["deadlocks"]
        self.assertEqual([threads[i]["name"] for i in cycle], ["philosopher"] * 3)
        for waiter, owner in zip(cycle, cycle[1:] + cycle[:1]):
            self.assertEqual(threads[waiter]["waits_for_thread"], owner)
            self.assertIn("philosopher",
                          functions(dump["stacks"][threads[waiter]["stack"]]["frames"]))
        self.assertEqual(threads[load.pid]["wait"], "read fd 0")
        self.assertEqual(dump["stacks"][-1]["threads"], 100)
        self.assertIn("wait_forever", functions(dump["stacks"][-1]["frames"]))
        self.assertRegex(self.output("dump", "-p", load.pid),
                         r'deadlock:\n(  \d+ "philosopher" parked .* held by thread \d+\n){3}\n')

    def test_busy_threads_have_whole_stacks_and_no_deadlock(self):
        load, whole = self.start("contend", 8), 0
        for _ in range(10):
            dump = self.json("dump", "-p", load.pid)
            self.assertEqual(dump["deadlocks"], [])
            stacks = [functions(dump["stacks"][t["stack"]]["frames"])
                      for t in dump["threads"] if t["id"] != load.pid]
            for stack in filter(None, stacks):
                self.assertIn("contender", stack)
            whole += sum(map(bool, stacks))
        self.assertGreater(whole, 0)

    def test_a_running_thread_has_its_present_stack(self):
        load = self.start("spin", 1_000_000)
        dump = self.eventually(lambda: self.json("dump", "-p", load.pid),
                               lambda d: any(t["state"] == "running" for t in d["threads"]))
        hog = next(t for t in dump["threads"] if t["name"] == "hog")
        self.assertIn("burn", functions(dump["stacks"][hog["stack"]]["frames"]))
        self.assertIsNone(load.poll())

    def test_names_stay_text(self):
        load = self.start("crowd", 2)
        self.assertIn(CROWD_NAME, {t["name"] for t in self.settled_dump(load)["threads"]})
        text = self.output("dump", "-p", load.pid)
        self.assertIn('"a"b\\??[2J;\ufffd"', text)
        self.assertNotIn("\x1b", text)


class Refusals(Case):
    def test_wrong_processes(self):
        native = self.start("crowd", 1, native=True)
        thread = next(t for t in os.listdir(f"/proc/{native.pid}/task") if int(t) != native.pid)
        for tool in ("stat", "set", "dump", "top", "why"):
            self.refused(1, "not under weft", tool, "-p", native.pid)
        for tool in ("stat", "set", "dump", "top", "why", "advise"):
            self.refused(1, "No such process", tool, "-p", 2**22 + 1)
            self.refused(1, "is a thread", tool, "-p", thread)
            self.refused(2, "Give -p PID", tool)
            for word in ("12x", "-1", "0", "", "99999999999"):
                self.refused(2, "bad pid", tool, "-p", word)
        self.refused(2, "bad time", "stat", "-p", native.pid, "nan")
        self.refused(1, "no virtual threads", "dump", "-p", self.start("alone", 0).pid)

    def test_it_takes_the_right_to_ptrace(self):
        load = self.start("undumpable", 0, prefix=UNPRIVILEGED)
        for words in ["stat"], ["dump"], ["top"], ["why"], ["set", "--policy=kernel"]:
            self.refused(1, "CAP_SYS_PTRACE", *words, "-p", load.pid, prefix=UNPRIVILEGED)

    def test_a_description_is_not_trusted(self):
        for entry, value, message in (("weftdesc", 1, "in version 1"),
                                      ("thread.name", 1 << 40, "damaged at 'thread.name'"),
                                      ("thread.size", 0, "damaged at 'thread.size'"),
                                      ("reason.futex", 999, "damaged at 'reason.futex'"),
                                      ("kthread.next", 0, "kernel threads in process")):
            self.refused(1, message, "dump", "-p", self.start("damage", value, ENTRY=entry).pid)


class Top(Case):
    def open(self, pid):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.tmux = ["tmux", "-u", "-f", os.devnull, "-S", f"{folder}/socket"]
        command = shlex.join(["env", "LC_ALL=C.UTF-8", WEFT, "top", "-p", str(pid), "0.1"])
        self.terminal("new-session", "-d", "-x100", "-y24", f"{command}; echo status=$?; cat")
        self.addCleanup(self.terminal, "kill-server")

    def terminal(self, *words):
        return subprocess.check_output([*self.tmux, *words], text=True, timeout=PATIENCE)

    def expect(self, pattern):
        self.eventually(lambda: self.terminal("capture-pane", "-p"),
                        lambda screen: re.search(pattern, screen))

    def test_the_busiest_thread_leads_until_the_order_changes(self):
        load = self.start("spin", 1_000_000)
        self.open(load.pid)
        self.expect(r"2 threads, 1 running(.|\n)*WAITS FOR\n *\d+ hog +running +[1-9]")
        self.terminal("send-keys", "i")
        self.expect(rf"WAITS FOR\n *{load.pid} load +parked .* read fd 0")
        self.terminal("send-keys", "r")
        self.expect(r"WAITS FOR\n *\d+ hog(.|\n)*by id, reversed")
        self.terminal("send-keys", "q")
        self.expect("status=0")

    def test_leased_threads_are_marked_and_hold_no_carrier(self):
        self.open(self.leased_mixture().pid)
        self.expect(r"4 threads, 1 running, 0 ready, "
                    r"(2 parked, 1|1 parked, 2) in leased calls\n"
                    r"(.*\n)*policy: +kernel +leased: 4, so far policy=4\n\n"
                    r".*RUNNING\n(.* -\n){2}\n"
                    r".*\n *\d+ runner +running +[1-9].* yes\n(.*\n)*"
                    r" *\d+ reader +syscall +0.0 .* yes +read fd \d+\n")

    def test_columns_are_straight_whatever_the_width_of_a_name(self):
        self.open(self.incident("names", 0).pid)
        for name, width in ("日本語の糸", 10), ("e\u0301te\u0301", 3), ("plain", 5):
            self.expect(rf"\d {name} {{{16 - width}}}parked ")

    @unittest.skipUnless(os.geteuid() == 0, "needs root")
    def test_a_carrier_has_its_load_in_another_pid_namespace(self):
        self.keep_threads_virtual()
        self.open(self.contained("spin", 1_000_000))
        self.expect(r"promoted: 0\n(.*\n)* +[01] +\d+ +\d+ +[1-9][\d.]+ +0 +\d+\n")

    def test_names_stay_text_and_the_end_is_reported(self):
        load = self.start("crowd", 2000)
        self.open(load.pid)
        self.expect(r'2001 threads(.|\n)*a"b\\\?\?\[2J;')
        load.kill()
        self.expect(r"has exited.*\nstatus=1")


class Advise(Case):
    def test_the_tools_themselves_run_on_kernel_threads(self):
        """Or they would time weft's switch for the kernel's, and --native would not be."""
        stat = self.spawn([WEFT, "stat", "-p", self.start("crowd", 1).pid, "20ms"], stdout=PIPE,
                          env={**os.environ, "LD_PRELOAD": f"libm.so.6 {os.environ['LIBRARY']}"})
        stat.stdout.readline()
        self.assertNotIn("libweft", Path(f"/proc/{stat.pid}/maps").read_text())
        self.assertIn("LD_PRELOAD=libm.so.6",
                      Path(f"/proc/{stat.pid}/environ").read_text().split("\0"))

    def test_yes_to_a_process_that_only_switches(self):
        load = self.start("hand-offs", 1 << 40, native=True)
        print(file=load.stdin, flush=True)
        advice = self.json("advise", "-p", load.pid, 1)
        self.assertEqual((advice["verdict"], advice["threads"]), ("yes", 2), advice)

    def test_no_to_one_that_computes_or_idles(self):
        for name, amount in (("spin", 1_000_000), ("crowd", 10), ("alone", 0)):
            load = self.start(name, amount, native=True)
            self.assertIn("Would weft help? no.", self.output("advise", "-p", load.pid, 0.3))

    def test_no_to_one_whose_threads_would_keep_their_kernel_threads(self):
        load = self.incident("lockers", 16, native=True, folder=self.scratch())
        advice = self.json("advise", "-p", load.pid, 1)
        self.assertEqual(advice["verdict"], "no", advice)
        self.assertGreater(advice["waits"]["kernel"], 0.9)

    @unittest.skipUnless(os.geteuid() == 0, "needs root")
    def test_it_says_when_it_may_not_see_the_waits(self):
        other_user = ["setpriv", "--reuid=65534", "--inh-caps=+dac_read_search",
                      "--ambient-caps=+dac_read_search"]
        may_trace = ["setpriv", "--bounding-set=-all,+sys_ptrace", "--inh-caps=-all"]
        load = self.incident("requests", 0, native=True, prefix=other_user)
        self.assertRegex(self.output("advise", "-p", load.pid, 1, prefix=may_trace),
                         r"help\? maybe\. .*root, or its own user")

    def test_the_mean_wait_is_the_nap(self):
        load = self.start("naps", 100_000, native=True)
        print(file=load.stdin, flush=True)
        advice = self.json("advise", "-p", load.pid, 1)
        self.assertEqual(advice["verdict"], "no")
        self.assertTrue(7e6 < advice["mean_wait_ns"] < 30e6, advice)

    def test_a_process_under_weft_is_refused(self):
        self.refused(1, "under weft already", "advise", "-p", self.start("crowd", 1).pid)


if __name__ == "__main__":
    main()
