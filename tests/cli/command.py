"""Usage: command.py WEFT LIBRARY THREADED_PROGRAM. What `weft run` does, also with bad input."""
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

WEFT, LIBRARY, BENCH = (str(Path(name).resolve()) for name in sys.argv[1:4])
THREADED = [BENCH, "skynet", "100"]


def run(*command, **variables):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=60,
                          env={"PATH": os.environ["PATH"], **variables})


class Case(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def expect(self, result, status, stderr="", stdout=None):
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertRegex(result.stderr, stderr or r"\A\Z")
        if stdout is not None:
            self.assertEqual(result.stdout, stdout)

    def script(self, text, mode=0o755):
        path = self.scratch / "script"
        path.write_text(text)
        path.chmod(mode)
        return path


class Launching(Case):
    def test_the_pid_status_and_signals_are_the_commands(self):
        with subprocess.Popen([WEFT, "run", "sh", "-c", "echo $$; exit 42"],
                              stdout=subprocess.PIPE) as process:
            self.assertEqual((int(process.stdout.read()), process.wait()), (process.pid, 42))
        self.expect(run(WEFT, "run", "sh", "-c", "kill -USR1 $$"), -signal.SIGUSR1)

    def test_all_after_the_commands_name_is_the_commands(self):
        self.expect(run(WEFT, "run", "printf", "%s,", "--stats", "--", "", "a b", "--help"), 0,
                    stdout="--stats,--,,a b,--help,")

    def test_an_option_overrides_its_variable(self):
        result = run(WEFT, "run", "--carriers", " 3 ", "--io=EPOLL", "--stats", "--", *THREADED,
                     WEFT_CARRIERS="nonsense")
        self.expect(result, 0, "carriers=3 io=epoll")
        self.assertNotIn("weft", result.stdout)

    def test_the_policy_is_shown_and_obeyed(self):
        for options, policy, leases in (([], "auto", "0"),
                                        (["--policy", " Virtual"], "virtual", "0"),
                                        (["--policy=KERNEL"], "kernel", "[1-9]")):
            self.expect(run(WEFT, "run", "-v", "--stats", *options, *THREADED), 0,
                        rf"(?s)active in [^\n]*, policy {policy}\n.* io=\w+ policy={policy}\n"
                        rf".*weft: leases [^\n]* policy={leases}")
            self.assertIn(f"policy for kernel threads: {policy}\n",
                          run(WEFT, "doctor", *options).stdout)

    def test_other_preloads_stay_and_the_runtime_comes_once(self):
        result = run(WEFT, "run", WEFT, "run", "printenv", "LD_PRELOAD",
                     LD_PRELOAD="libm.so.6 libdl.so.2")
        self.expect(result, 0, stdout=f"libm.so.6:libdl.so.2:{LIBRARY}\n")

    def test_statistics_say_when_no_thread_was_made(self):
        self.expect(run(WEFT, "run", "--stats", "true"), 0, "dormant")

    def test_the_loader_as_a_command_is_not_static(self):
        self.expect(run(WEFT, "run", "--require", "--stats", "/lib64/ld-linux-x86-64.so.2",
                        *THREADED), 0, "threads created=[1-9]")

    def test_every_command_has_help(self):
        commands = re.findall(r"(?m)^  (\w+) ", run(WEFT, "--help").stdout)
        self.assertIn("run", commands)
        for command in commands:
            result = run(WEFT, command, "--help")
            self.expect(result, 0)
            self.assertIn(f"Usage: weft {command}", result.stdout)
        self.assertRegex(run(WEFT, "--version").stdout, r"\Aweft \d+\.\d+\.\d+\n\Z")


class BadInput(Case):
    def test_a_wrong_option_or_value_names_itself(self):
        for arguments, complaint in [
            (["--frobnicate"], "--frobnicate"),
            (["--carriers", "0"], "--carriers '0': expected a number from 1 to 1024"),
            (["--carriers=99999999999999999999"], "--carriers '9+'"),
            (["--carriers="], "--carriers ''"),
            (["--io", "kqueue"], "--io 'kqueue': expected uring"),
            (["--policy", "fast"], "--policy 'fast': expected auto, virtual or kernel"),
            (["--stats=maybe"], "--stats"),
        ]:
            self.expect(run(WEFT, "run", *arguments, "echo", "ran"), 2, complaint, stdout="")
        self.expect(run(WEFT, "run", "echo", WEFT_IO="x"), 2, "WEFT_IO 'x'", stdout="")
        self.expect(run(WEFT, "run", "--carriers"), 2, "--carriers")
        self.expect(run(WEFT, "run", "--"), 2, "no command")
        self.expect(run(WEFT, "walk"), 2, "unknown command 'walk'")
        self.expect(run(WEFT), 2, "Usage")

    def test_a_command_that_cannot_run(self):
        self.expect(run(WEFT, "run", "no-such-command"), 127, "'no-such-command': No such file")
        self.expect(run(WEFT, "run", ""), 127, "No such file")
        self.expect(run(WEFT, "run", self.scratch), 126, "Permission denied")
        self.expect(run(WEFT, "run", self.script("", 0o644)), 126, "Permission denied")
        self.expect(run(WEFT, "run", self.script(f"#!{self.scratch}/script\n")), 126, "Too many")

    def test_a_wrong_variable_never_stops_a_preloaded_program(self):
        result = run(*THREADED, LD_PRELOAD=LIBRARY, WEFT_STATS="1", WEFT_CARRIERS="lots\x1b[2J")
        self.expect(result, 0, r"(?s)ignoring WEFT_CARRIERS='lots\?\[2J'.*threads created=[1-9]")

    def test_a_missing_runtime_is_an_error(self):
        self.expect(run(shutil.copy(WEFT, self.scratch), "run", "true"), 125, "cannot find libweft")


class OutOfReach(Case):
    def build(self, *flags):
        source, program = self.scratch / "program.c", self.scratch / "program"
        source.write_text('#include <stdlib.h>\n'
                          'int main() { return getenv("LD_PRELOAD") ? 1 : 7; }')
        subprocess.run(["cc", *flags, source, "-o", program], check=True)
        return program

    def expect_refusal(self, program, reason, **variables):
        self.expect(run(WEFT, "run", program, **variables), 7,
                    rf"\A.* {reason}.*kernel threads\n\Z")
        self.expect(run(WEFT, "run", "--require", program, **variables), 125, reason)
        self.expect(run(WEFT, "run", program, WEFT_REQUIRE="yes", **variables), 125, reason)

    def test_static(self):
        self.expect_refusal(self.build("-static"), "statically linked")
        self.expect_refusal(self.build("-static-pie").name, "statically linked",
                            PATH=f"/nowhere:{self.scratch}")
        self.expect_refusal(self.script(f"#! {self.scratch}/program -x\n"), "statically linked")

    def test_setuid_and_setgid(self):
        program = self.build()
        for mode, reason in (0o4755, "setuid"), (0o2755, "setgid"):
            program.chmod(mode)
            self.expect_refusal(program, reason)

    def test_32_bit(self):
        source, program = self.scratch / "program.s", self.scratch / "program"
        source.write_text(".globl _start; _start: mov $1, %eax; mov $7, %ebx; int $0x80\n")
        subprocess.run(["cc", "-m32", "-nostdlib", "-static", source, "-o", program], check=True)
        # Not every kernel can run it, so only the messages are certain.
        self.assertIn("is a 32-bit program", run(WEFT, "run", program).stderr)
        self.expect(run(WEFT, "run", "--require", program), 125, "is a 32-bit program")


unittest.main(argv=sys.argv[:1])
