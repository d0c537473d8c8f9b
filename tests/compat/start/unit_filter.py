"""Usage: unit_filter.py LIBRARY SUBJECT. No filter of a systemd unit's kills for weft's calls."""
import ctypes
import errno
import re
import subprocess
import sys
import unittest
from pathlib import Path

LIBRARY, SUBJECT = (Path(name).resolve() for name in sys.argv[1:])
MANUAL = (Path(__file__).resolve().parents[3] / "docs/sandboxes.md").read_text()
BASE_SET = re.findall(r"`(\w+)`", re.search(r"(?s)\n\n(`arch_prctl`.*?)\n\n", MANUAL)[1])
# Of systemd's @default, which it adds to every list.
ALWAYS_ALLOWED = """arch_prctl brk clock_getres clock_gettime clock_nanosleep execve exit exit_group
    futex get_robust_list getegid geteuid getgid getgroups getpgid getpgrp getpid getppid getrandom
    getresgid getresuid getrlimit getsid gettid getuid mmap mprotect munmap nanosleep prlimit64 rseq
    rt_sigreturn sched_getaffinity sched_yield set_robust_list set_tid_address""".split()
LOADER = "access close fstat newfstatat openat pread64 read".split()
THREADS = "clone3 rt_sigaction rt_sigprocmask write".split()
KILL, FAIL, ALLOW = 0x80000000, 0x50000 | errno.EPERM, 0x7fff0000
SECCOMP = ctypes.CDLL("libseccomp.so.2")
SECCOMP.seccomp_init.restype = ctypes.c_void_p


def run(program, calls, listed, others, **variables):
    context = ctypes.c_void_p(SECCOMP.seccomp_init(others))
    for name in calls:
        SECCOMP.seccomp_rule_add(context, listed,
                                 SECCOMP.seccomp_syscall_resolve_name(name.encode()), 0)
    return subprocess.run([program], preexec_fn=lambda: SECCOMP.seccomp_load(context), text=True,
                          env={"INVOCATION_ID": "1", **variables}, capture_output=True, timeout=60,
                          close_fds=False, check=False)


def preloaded(*arguments, **variables):
    return run(*arguments, LD_PRELOAD=LIBRARY, WEFT_VERBOSE="1", **variables)


class UnitFilter(unittest.TestCase):
    def test_the_base_set_is_enough(self):
        for more in [], ["wait4"]:
            result = preloaded(SUBJECT, {*BASE_SET, *ALWAYS_ALLOWED, *LOADER, *THREADS, *more},
                               ALLOW, KILL)
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertIn("weft: active", result.stderr)

    def test_any_other_refusal_leaves_kernel_threads(self):
        for name in sorted(set(BASE_SET) - {*ALWAYS_ALLOWED, *LOADER, *THREADS}):
            for verdict in KILL, FAIL:
                with self.subTest(name=name, verdict=verdict):
                    result = preloaded(SUBJECT, [name], verdict, ALLOW)
                    self.assertEqual((result.returncode, result.stderr), (
                        0, "weft: using kernel threads: the unit's SystemCallFilter does not "
                        f"allow {name}\n"))

    def test_a_list_of_just_the_programs_calls(self):
        arguments = SUBJECT, {*ALWAYS_ALLOWED, *LOADER, *THREADS}, ALLOW, KILL
        self.assertEqual(run(*arguments).returncode, 0)
        result = preloaded(*arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("SystemCallFilter does not allow", result.stderr)
        self.assertEqual(preloaded(*arguments, WEFT_REQUIRE="1").returncode, 125)

    def test_a_program_without_threads_needs_only_the_loaders_calls(self):
        self.assertEqual(preloaded("/bin/true", {*ALWAYS_ALLOWED, *LOADER}, ALLOW, KILL).returncode,
                         0)

    def test_a_warning_at_start_needs_only_write(self):
        result = preloaded("/bin/true", {*ALWAYS_ALLOWED, *LOADER, "write"}, ALLOW, KILL,
                           WEFT_CARRIERS="many")
        self.assertEqual(result.returncode, 0)
        self.assertIn("WEFT_CARRIERS", result.stderr)


unittest.main(argv=sys.argv[:1])
