"""`weft why`, on processes whose answer is known."""
import os
import signal

from harness import DENY_PATCHING, UNPRIVILEGED, Case, main


class Why(Case):
    def why(self, load, *words, **options):
        return self.json("why", "-p", load.pid, *words, **options)

    def test_yes_where_threads_hand_off(self):
        self.keep_threads_virtual()
        load = self.incident("requests", 0, prefix=UNPRIVILEGED)
        answer = self.why(load, 0.5, prefix=UNPRIVILEGED)
        self.assertEqual([answer[key] for key in ("verdict", "threads", "virtual")],
                         ["yes", 3, 3], answer)

    def test_it_names_who_holds_kernel_threads_and_since_which_call(self):
        self.keep_threads_virtual()
        load = self.incident("holders", 20)
        answer = self.why(load, "10ms")
        self.assertEqual((answer["verdict"], answer["virtual"]), ("no", 1))
        self.assertIn("from a few threads", answer["changes"][0])
        self.assertIn('  promoted  20 for process, since prctl(PR_SET_PDEATHSIG): "pinned"\n',
                      self.output("why", "-p", load.pid, "10ms"))

    def test_it_names_what_traps(self):
        answer = self.why(self.incident("traps", 0), 0.5)
        self.assertEqual((answer["verdict"], answer["trapping"][0]["call"]), ("no", "getppid"))
        self.assertIn("never patched", answer["changes"][0])

    def test_it_notices_carriers_that_wait_for_a_cpu(self):
        one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
        self.start("spin", 1_000_000, native=True, prefix=one_cpu)
        load = self.incident("relieved", 0, folder=self.scratch(), carriers=1,
                             prefix=[*one_cpu, "nice", "-n8"], WEFT_POLICY="virtual")
        self.eventually(lambda: self.why(load, 1)["changes"],
                        lambda changes: "wait for CPUs" in "".join(changes))

    def test_it_cannot_tell_of_an_idle_process(self):
        self.assertEqual(self.why(self.start("crowd", 20), 0.3)["verdict"], "unknown")

    def test_processes_without_virtual_threads(self):
        self.assertIn("no. weft is dormant", self.output("why", "-p", self.start("alone", 0).pid))
        denied = self.incident("names", 0, prefix=DENY_PATCHING, native=True,
                               LD_PRELOAD=os.environ["LIBRARY"])
        if len(os.listdir(f"/proc/{denied.pid}/task")) == 4:  # from Linux 6.3 on
            self.assertIn("cannot be patched", self.why(denied, "--measure")["why"])

    def test_names_stay_text(self):
        load = self.start("crowd", 20, WEFT_POLICY="kernel")
        text = self.output("why", "-p", load.pid, "10ms")
        self.assertRegex(text, r'"x"y\\\?\?", policy kernel\n.*\n  leased .*"a"b\\\?\?\[2J;')
        self.assertIn(f"weft set -p {load.pid} --policy auto", text)
        self.assertNotIn("\x1b", text)


class Measure(Case):
    def policy(self, load):
        return self.json("stat", "-p", load.pid)["policy"]

    def test_it_reports_both_and_puts_the_policy_back(self):
        load = self.incident("requests", 0, WEFT_POLICY="virtual")
        answer = self.json("why", "-p", load.pid, "--measure", 0.6)
        own, other = answer["measured"]
        self.assertEqual((own["policy"], other["policy"], self.policy(load)),
                         ("virtual", "kernel", "virtual"))
        # With a kernel thread each, two switches go with the two calls of a request.
        share = [side["kernel_switches_per_second"] / side["io_calls_per_second"]
                 for side in (own, other)]
        self.assertTrue(share[0] < 0.1 and share[1] > 0.2, answer)
        self.assertEqual(answer["verdict"], "yes")

    def test_the_policy_comes_back_however_it_ends(self):
        for ending in signal.SIGINT, signal.SIGKILL:
            load = self.start("tickers", 2)
            why = self.watch("why", "-p", load.pid, "--measure", 1)
            self.eventually(lambda: self.policy(load), lambda policy: policy == "kernel")
            why.send_signal(ending)
            self.eventually(lambda: self.policy(load), lambda policy: policy == "auto")

    def test_too_many_threads_are_refused(self):
        load = self.start("crowd", 10_000, WEFT_MAX_THREADS="unlimited")
        self.refused(1, "at most 10000", "why", "-p", load.pid, "--measure", 60)
        self.assertEqual(self.policy(load), "auto")


if __name__ == "__main__":
    main()
