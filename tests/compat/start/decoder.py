"""Usage: decoder.py WEFT OWN_SITE. The decoder is there when it is needed, and not before."""
import re
import subprocess
import sys
import tempfile
import unittest

WEFT, OWN_SITE = sys.argv[1:]
SKIPPED = 77
START_THREAD = "import threading; threading.Thread().start()"
SHOW_MAPS = "print(open('/proc/self/maps').read())"


def run(*command):
    return subprocess.run([WEFT, "run", "--require", "--stats", "--", *command], text=True,
                          capture_output=True, timeout=60, check=False)


def code_mappings(program):
    return len(re.findall(r"r-xp .*/libweft\.so", run(sys.executable, "-Ic", program).stdout))


class Decoder(unittest.TestCase):
    def test_only_a_process_with_threads_prepares_it(self):
        self.assertEqual(code_mappings(SHOW_MAPS), 1)
        self.assertEqual(code_mappings(f"{START_THREAD}; {SHOW_MAPS}"), 2)

    def expect_patched(self, *arguments):
        result = run(OWN_SITE, *arguments)
        if result.returncode == SKIPPED:
            self.skipTest(result.stderr)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertLess(int(re.search(r"sites .* traps=(\d+)", result.stderr)[1]), 100)

    def test_it_needs_no_tls(self):
        self.expect_patched()

    def test_it_needs_no_file(self):
        with tempfile.TemporaryDirectory() as empty:
            self.expect_patched(empty)


unittest.main(argv=sys.argv[:1])
