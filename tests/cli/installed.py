"""Usage: installed.py BUILD. Installs into a scratch folder, and uses only what is there."""
import os
import re
import signal
import subprocess
import sys
import tempfile
import unittest
import urllib.request
from pathlib import Path

BUILD = Path(sys.argv[1]).resolve()
ENVIRONMENT = {"PATH": os.environ["PATH"]}


def output(*command, **variables):
    return subprocess.check_output(command, text=True, timeout=100,
                                   env={**ENVIRONMENT, **variables})


class Installed(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.root = self.scratch / "root"
        output("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", self.root)

    def find(self, pattern):
        [path] = self.root.rglob(pattern)
        return path

    def serve_a_request(self):
        program = self.scratch / "server"
        output("cc", "-D_GNU_SOURCE", "-pthread", self.find("server.c"), "-o", program)
        with subprocess.Popen([self.find("bin/weft"), "run", "--require", "--stats", program],
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                              env=ENVIRONMENT, cwd="/") as server:
            try:
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                with direct.open(server.stdout.readline(), timeout=60) as reply:
                    self.assertEqual(reply.read(), b"request 1\n")
                self.assertIn(str(self.find("libweft.so").resolve()),
                              Path(f"/proc/{server.pid}/maps").read_text())
                server.send_signal(signal.SIGTERM)
                self.assertIn("threads created=2 ", server.communicate(timeout=60)[1])
                self.assertEqual(server.returncode, 0)
            finally:
                server.kill()

    def test_the_tree_works_wherever_it_is_moved(self):
        self.serve_a_request()
        self.root = self.root.rename(self.scratch / "with a blank")
        self.serve_a_request()

    def test_pkg_config_links_a_program_to_the_runtime(self):
        flags = output("pkg-config", "--cflags", "--libs", "weft",
                       PKG_CONFIG_PATH=self.find("weft.pc").parent,
                       PKG_CONFIG_SYSROOT_DIR=self.root)
        program = self.scratch / "fan_out"
        output("cc", self.find("fan_out.c"), *flags.split(), "-o", program)
        self.assertIn("[libweft.so.0]", output("readelf", "--dynamic", program))
        self.assertEqual(output(program, LD_LIBRARY_PATH=self.find("libweft.so").parent),
                         "the squares add up to 333833500\n")

    def test_every_command_has_a_manual_page(self):
        self.assertTrue(self.find("man1/weft.1").is_file())
        for command in re.findall(r"(?m)^  (\w+) ", output(self.find("bin/weft"), "--help")):
            self.assertIn(f"weft-{command} ", self.find(f"man1/weft-{command}.1").read_text())
        self.assertIn("WEFT_CARRIERS", self.find("man1/weft-run.1").read_text())

    def complete(self, line):
        script = """source /usr/share/bash-completion/bash_completion; source "$1"
            COMP_LINE=$2 COMP_POINT=${#2}; read -ra COMP_WORDS <<<"${2//=/ = }"
            [[ $2 != *' ' ]] || COMP_WORDS+=('')
            COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); compopt() { :; }
            _weft weft; echo "${COMPREPLY[@]}" """
        return output("bash", "-c", script, "bash", self.find("completions/weft"), line,
                      PATH=f"{self.find('bin/weft').parent}:{os.environ['PATH']}").split()

    def test_completion(self):
        self.assertEqual(self.complete("weft ru"), ["run"])
        self.assertEqual(self.complete("weft run --req"), ["--require"])
        self.assertEqual(self.complete("weft run --io "), ["uring", "epoll"])
        self.assertEqual(self.complete("weft run --io=e"), ["epoll"])
        if "weft-trace.1" in os.listdir(self.find("man1/weft-run.1").parent):
            self.assertEqual(self.complete("weft trace s"), ["syscalls", "switches", "stalls"])
            self.assertEqual(self.complete("weft trace cpu --format p"), ["pprof"])
        self.assertIn("printenv", self.complete("weft run --carriers 2 printen"))
        self.assertIn("printenv", self.complete("weft run --io=epoll -v -- printen"))


unittest.main(argv=sys.argv[:1])
