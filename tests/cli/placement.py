"""The placement options, the limits and `weft doctor`, as a user meets them."""

import os
import resource
import subprocess
import sys
import unittest

WEFT, LIBRARY, AFFINITY, CROWD, BENCH = map(os.path.abspath, sys.argv[1:6])
CPUS = sorted(os.sched_getaffinity(0))
MIB = 1 << 20


def run(*command, limit=None, env=None):
    return subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        timeout=100,
        check=False,
        env={**os.environ, **(env or {})},
        preexec_fn=limit and (lambda: resource.setrlimit(limit[0], (limit[1], limit[1]))),
    )


class Case(unittest.TestCase):
    def succeeds(self, *command, **settings):
        result = run(WEFT, "run", "--require", "--stats", *command, **settings)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stderr, r"weft: threads created=[1-9]")
        return result.stdout


class Placement(Case):
    def test_only_carriers_are_pinned(self):
        cpus = [cpu for cpu in CPUS if cpu < 64][:2]
        listed = ",".join(map(str, cpus))
        masks = [1 << cpu for cpu in cpus]
        output = self.succeeds(
            "--cpus", listed, "--carriers", len(cpus), "--pin", "CPU", AFFINITY
        )
        self.assertEqual(
            output.split(), ["program", hex(sum(masks)), "carriers", *map(hex, masks)]
        )

    def test_the_program_sees_the_cpus_from_its_start(self):
        self.assertEqual(run(WEFT, "run", "--cpus", CPUS[-1], "nproc").stdout, "1\n")
        preloaded = run("nproc", env={"LD_PRELOAD": LIBRARY, "WEFT_CPUS": "+0"})
        self.assertEqual((preloaded.stdout, preloaded.stderr), ("1\n", ""))

    @unittest.skipUnless(len(CPUS) > 1, "needs two CPUs")
    def test_a_relative_list_is_applied_once(self):
        for cpus, count in ("+1", 1), ("!+0", len(CPUS) - 1):
            result = run("sh", "-c", "env env nproc",
                         env={"LD_PRELOAD": LIBRARY, "WEFT_CPUS": cpus})
            self.assertEqual((result.stdout, result.stderr), (f"{count}\n", ""))

    def test_a_list_may_be_long_and_a_variable_blank(self):
        settings = {"WEFT_CPUS": f"{CPUS[0]}, " * 5000 + f"{CPUS[0]}\r\n", "WEFT_IO": " \t"}
        for result in (run(WEFT, "run", "nproc", env=settings),
                       run("nproc", env={"LD_PRELOAD": LIBRARY, **settings})):
            self.assertEqual((result.stdout, result.stderr), ("1\n", ""))

    def test_what_is_not_there_is_refused(self):
        for command in (["run", "--cpus", "4095", "true"], ["doctor", "--cpus", "4095"]):
            result = run("taskset", "-c", CPUS[0], WEFT, *command)
            self.assertEqual((result.returncode, result.stdout), (2, ""))
            self.assertIn(
                f"CPU 4095 does not exist or is not allowed; usable CPUs: {CPUS[0]}\n",
                result.stderr,
            )
        self.assertRegex(run(WEFT, "run", "--nodes", "999", "true").stderr, r"usable nodes: \d")

    def test_a_wrong_list_is_refused(self):
        for wrong in ("", "3-1", "0,", "0-", "a", "4096", "0 1", "!all"):
            result = run(WEFT, "run", f"--cpus={wrong}", "true")
            self.assertEqual(result.returncode, 2, wrong)
            self.assertIn("such as 0-3,8", result.stderr)

    def test_many_carriers(self):
        self.assertIn("skynet", self.succeeds("--carriers", 64, BENCH, "skynet", 100000))


class Limits(Case):
    def test_max_threads(self):
        self.succeeds("--max-threads", "2k", CROWD, "limit", 1999, 1999)

    def test_verbose_names_the_limit(self):
        result = run(WEFT, "run", "--verbose", "--max-threads", 9, CROWD, "limit", 8, 8)
        self.assertEqual(result.stderr.count("at most 9 threads, from --max-threads"), 1)

    def test_address_space(self):
        for size in (200, 333, 1000):
            limit = (resource.RLIMIT_AS, size * MIB)
            self.succeeds("--carriers", 2, "--max-threads", "unlimited",
                          CROWD, "limit", size * 2, size * 16, limit=limit)

    def test_descriptors(self):
        limit = (resource.RLIMIT_NOFILE, 16)
        self.succeeds("--max-threads", "30k", CROWD, "limit", 29999, 29999, limit=limit)


class Doctor(unittest.TestCase):
    def test_it_reports_and_succeeds(self):
        result = run(WEFT, "doctor", "--carriers", 3, "--pin", "none")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("3 carriers, not pinned", result.stdout)
        self.assertRegex(result.stdout, r"ok +trial run")
        for name in ("syscall dispatch", "patching", "io_uring", "guard regions", "BTF"):
            self.assertRegex(result.stdout, rf"(ok|limited) +{name}")

    def test_it_names_a_limit_and_its_cure(self):
        result = run(WEFT, "doctor", limit=(resource.RLIMIT_AS, 4096 * MIB))
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stdout, r"limited +address space.*\n +cure: .*ulimit -v")

    def test_it_fails_where_code_cannot_be_patched(self):
        deny = "import ctypes, os, sys; ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) and sys.exit(77);"
        start = "os.execv(sys.argv[1], sys.argv[1:])"
        result = run(sys.executable, "-c", deny + start, WEFT, "doctor")
        if result.returncode == 77:
            self.skipTest("PR_SET_MDWE needs Linux 6.3")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stdout, r"missing +patching.*\n +cure: .*MemoryDenyWriteExecute")


unittest.main(argv=sys.argv[:1])
