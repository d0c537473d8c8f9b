"""The three ways to install, and what the packages say of themselves."""
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from harness import (DEB, NSPAWN, SOURCE, TARBALL, Machine, copy_of, debian, recipe, run,
                     unpack_tarball)

VERSION = re.search(r"version: '(.*?)'", (SOURCE / "meson.build").read_text())[1]


class Packages(unittest.TestCase):
    def setUp(self):
        self.tree = unpack_tarball(Path(self.enterContext(tempfile.TemporaryDirectory())))

    def test_lintian_passes(self):
        self.assertEqual(run("lintian", "--fail-on=error,warning", DEB), "")

    def test_the_version_is_the_same_everywhere(self):
        self.assertEqual(run("dpkg-deb", "--field", DEB, "Version"), f"{VERSION}\n")
        self.assertEqual(run(self.tree / "bin/weft", "--version"), f"weft {VERSION}\n")
        self.assertEqual(re.search("\n## (.*)", (SOURCE / "CHANGELOG.md").read_text())[1], VERSION)

    def test_what_is_linked_in_or_bundled_is_named(self):
        linked_in = set(re.findall(r"(\S+) \(=", run("dpkg-deb", "--field", DEB, "Built-Using")))
        self.assertLessEqual({"glibc", "elfutils", "liburing", "zydis"}, linked_in)
        for source in linked_in | {"glib2.0", "jansson", "libbpf", "ncurses", "pcre2", "protobuf-c",
                                   "zlib"}:
            self.assertRegex((self.tree / "share/doc/weft/licences" / source).read_text(),
                             "(?i)copyright")
        self.assertTrue((self.tree / "share/doc/weft/licences/common-licenses/LGPL-2.1").is_file())

    def test_the_tarball_needs_only_glibc_2_34(self):
        files = [self.tree / "lib/libweft.so.0", *self.tree.glob("lib*/weft/*")]
        versions = re.findall(r"GLIBC_2\.(\d+)", run("objdump", "-p", *files))
        self.assertLessEqual(max(map(int, versions)), 34)

    def test_the_tarball_builds_a_program(self):
        flags = run("pkg-config", "--cflags", "--libs", self.tree / "lib/pkgconfig/weft.pc").split()
        run("cc", SOURCE / "examples/api/fan_out.c", *flags, "-o", self.tree / "fan_out")
        self.assertIn("333833500", run("env", f"LD_LIBRARY_PATH={self.tree}/lib",
                                       self.tree / "fan_out"))

    def test_the_tarball_works_in_a_bare_debian_13(self):
        script = """PATH="/srv/any folder/bin:$PATH"
            weft doctor | grep 'a new thread is virtual'
            coproc weft run --require server
            read -r address <&"${COPROC[0]}"
            port=${address##*:} pid=$COPROC_PID
            exec 7<>"/dev/tcp/127.0.0.1/${port%/}"
            printf 'GET / HTTP/1.1\\r\\n\\r\\n' >&7
            head -n 4 <&7
            weft stat -p $pid
            weft dump -p $pid
            weft set -p $pid --policy virtual
            (sleep 2; echo q) | TERM=xterm script -qec "stty rows 30 cols 120; weft top -p $pid"
            kill $pid; wait $pid"""
        with copy_of(debian("trixie")) as root:
            unpack_tarball(root / "srv/any folder")
            output = run(*NSPAWN, "-D", root, "bash", "-eo", "pipefail", "-c", script)
        for expected in "request 1", "threads=3", "accept_connections", "was auto", "STATE":
            self.assertIn(expected, output)


class Installing(Machine):
    def test_from_the_deb(self):
        self.install_deb()
        self.addCleanup(self.shell, "apt-get purge -y weft; test ! -e /usr/bin/weft")
        self.start_mariadb_with("Environment=LD_PRELOAD=libweft.so.0")
        self.expect_mariadb_under("/usr/bin/weft")

    def test_from_the_tarball(self):
        shutil.copy(TARBALL, self.root / "srv")
        self.shell("cd /srv\n" + recipe("Any distribution", "sh"))
        self.start_mariadb_with("Environment=LD_PRELOAD=/opt/weft/lib/libweft.so.0")
        self.expect_mariadb_under("/opt/weft/bin/weft")

    def test_from_a_clone(self):
        with tempfile.TemporaryDirectory() as clone:
            run("git", "-c", "safe.directory=*", "clone", SOURCE.as_uri(), clone)
            run("meson", "setup", "build", "-Dtests=disabled", cwd=clone)
            run("meson", "install", "-C", "build", "--destdir", self.root, cwd=clone, timeout=1800)
        self.addCleanup(self.shell, "rm -r /usr/local/{bin,lib}/*; ldconfig")
        self.shell("ldconfig")
        self.start_mariadb_with("Environment=LD_PRELOAD=libweft.so.0")
        self.expect_mariadb_under("/usr/local/bin/weft")
