"""Builds Debian roots, boots one, and talks to the servers in it. Nothing gets a network."""
import contextlib
import ctypes
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["BUILD"])
[DEB], [TARBALL] = BUILD.glob("weft_*.deb"), BUILD.glob("weft-*.tar.gz")
PATIENCE = 300
PORT = 8080
NSPAWN = ["systemd-nspawn", "--quiet", "--register=no", "--private-network", "--capability=all",
          "--resolv-conf=off", "--link-journal=no", "--console=pipe",
          *([] if Path("/run/systemd/system").exists() else ["--keep-unit"])]
# As on a real machine, only a unit's own settings are to install a seccomp filter.
os.environ["SYSTEMD_SECCOMP"] = "0"


def run(*command, **options):
    """The output of a command that must succeed."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False,
                            **{"timeout": PATIENCE, "input": "", **options})
    assert not result.returncode, f"{command}: {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stdout


def wait_for(get, what):
    deadline = time.monotonic() + PATIENCE
    while not (found := get()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def recipe(heading, language, number=0):
    """A block of code from a section of docs/deploying.md."""
    manual = (SOURCE / "docs/deploying.md").read_text()
    section = manual.split(f"# {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"(?s)```{language}\n(.*?)```", section)[number]


def debian(suite, *packages):
    """A root with the essential packages and these, which is kept for the next run."""
    root, listing = BUILD / "roots" / suite, BUILD / "roots" / f"{suite}.txt"
    wanted = ",".join(sorted(packages))
    if not listing.exists() or listing.read_text() != wanted:
        listing.unlink(missing_ok=True)
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        mirror = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian",
                     "Label: Debian").split()[0]
        run("mmdebstrap", "--variant=essential", "--dpkgopt=force-unsafe-io",
            *(f"--include={name}" for name in packages), suite, root, mirror,
            timeout=10 * PATIENCE)
        listing.write_text(wanted)
    return root


@contextlib.contextmanager
def copy_of(root):
    """Changes to it are thrown away. It has the example server."""
    with tempfile.TemporaryDirectory() as scratch:
        top, upper, work = (Path(scratch, name) for name in ("root", "upper", "work"))
        for folder in top, upper, work:
            folder.mkdir()
        run("mount", "-t", "overlay", "-o", f"lowerdir={root},upperdir={upper},workdir={work}",
            "overlay", top)
        try:
            run("cc", "-O2", "-pthread", SOURCE / "examples/server.c", "-o", top / "usr/bin/server")
            yield top
        finally:
            run("umount", "--lazy", top)


def unpack_tarball(folder):
    folder.mkdir(parents=True, exist_ok=True)
    run("tar", "-xf", TARBALL, "--strip-components=1", "-C", folder)
    return folder


@contextlib.contextmanager
def network_of(pid):
    """Sockets that are made meanwhile lie in that process's namespace."""
    with open("/proc/self/ns/net") as own, open(f"/proc/{pid}/ns/net") as other:
        assert ctypes.CDLL(None).setns(other.fileno(), 0) == 0
        try:
            yield
        finally:
            ctypes.CDLL(None).setns(own.fileno(), 0)


def listens(pid, port):
    with contextlib.suppress(FileNotFoundError):
        return f":{port:04X} 00000000:0000 0A" in Path(f"/proc/{pid}/net/tcp").read_text()
    raise AssertionError(f"process {pid} has ended")


def answers(client, turn, requests=1):
    """Whether the example server gives its reply, or hangs up."""
    reply = b""
    with contextlib.suppress(ConnectionError):
        client.sendall(b"GET / HTTP/1.1\r\n\r\n" * requests)
        while not reply.endswith(b"request %d\n" % turn) and (more := client.recv(8192)):
            reply += more
    return reply.endswith(b"request %d\n" % turn)


@contextlib.contextmanager
def clients_of(pid, count):
    """Connects to the example server. Gives the clients that it serves, each with a thread."""
    wait_for(lambda: listens(pid, PORT), "the server to listen")
    with contextlib.ExitStack() as stack:
        served = []
        with network_of(pid):
            for _ in range(count):
                client = stack.enter_context(socket.create_connection(("127.0.0.1", PORT), 60))
                served += [client] * answers(client, 1)
        assert all(answers(client, 2) for client in served)
        yield served


def kernel_threads(pid):
    return len(os.listdir(f"/proc/{pid}/task"))


def descendants(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, children.read_text().split()):
                yield child
                yield from descendants(child)


def inner_pid(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return int(re.search(r"NSpid:.*\s(\d+)\n", Path(f"/proc/{pid}/status").read_text())[1])
    return None


class Machine(unittest.TestCase):
    """Tests on one booted Debian 12, which has MariaDB and the libraries that the .deb asks for."""

    @classmethod
    def setUpClass(cls):
        needs = re.sub(r"\(.*?\)|,", "", run("dpkg-deb", "--field", DEB, "Depends")).split()
        cls.root = cls.enterClassContext(copy_of(debian(
            "bookworm", "apt", "dbus", "mariadb-server", "systemd", *needs)))
        run("systemctl", f"--root={cls.root}", "mask", "console-getty", "apt-daily.timer",
            "apt-daily-upgrade.timer")
        (cls.root / "etc/systemd/system/multi-user.target.wants/mariadb.service").unlink()
        # nspawn makes the controllers of cgroups v1 read-only, and TasksMax= would do nothing.
        boot = """for folder in cpu cpuacct devices pids; do folder=/sys/fs/cgroup/$folder
            [ ! -d $folder ] || mount -o remount,rw,bind $folder; done; exec /lib/systemd/systemd"""
        nspawn = cls.enterClassContext(subprocess.Popen(
            [*NSPAWN, "--kill-signal=SIGKILL", "-D", cls.root, "sh", "-c", boot],
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True))
        cls.addClassCleanup(nspawn.communicate)
        cls.addClassCleanup(nspawn.terminate)

        def find_init():
            assert nspawn.poll() is None, nspawn.stderr.read()
            return [pid for pid in descendants(nspawn.pid) if inner_pid(pid) == 1
                    and Path(f"/proc/{pid}/root/run/systemd/private").exists()]
        [cls.init] = wait_for(find_init, "systemd")
        cls.shell("systemctl start multi-user.target")

    @classmethod
    def shell(cls, script, *arguments):
        return run("nsenter", "--target", cls.init, "--all", "env", "-i",
                   "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "bash", "-eo", "pipefail", "-c",
                   'sudo() { "$@"; }\n' + script, "bash", *arguments)

    @classmethod
    def install_deb(cls):
        shutil.copy(DEB, cls.root / "srv")
        cls.shell(f"apt-get install -y --no-install-recommends /srv/{DEB.name}")

    def show(self, unit, key):
        return self.shell('systemctl show --value -p "$2" "$1"', unit, key).strip()

    def main_pid(self, unit):
        """As the host knows it."""
        inner = int(self.show(unit, "MainPID"))
        found = [pid for pid in descendants(self.init) if inner_pid(pid) == inner]
        self.assertTrue(found, self.journal(unit))
        return found[0]

    def journal(self, unit):
        return self.shell('journalctl --sync; journalctl -o cat -u "$1"', unit)

    def load_mariadb(self):
        """Many clients write at once, and no row may be lost."""
        self.shell("""mariadb -e 'CREATE OR REPLACE DATABASE recipe; CREATE TABLE recipe.t (n INT)'
            mariadb-slap --create-schema=recipe --concurrency=100 --number-of-queries=1000 \\
                --query='INSERT INTO t VALUES (3)'""")
        self.assertEqual(self.shell("mariadb -Ne 'SELECT SUM(n) FROM recipe.t'"), "3000\n")

    def expect_mariadb_under(self, weft):
        self.load_mariadb()
        report = json.loads(self.shell('"$1" stat --json -p "$(pidof mariadbd)"', weft))
        self.assertTrue(report["active"])
        self.assertGreater(report["counters"]["scheduler"]["switches"], 1000)

    def stop_mariadb(self):
        self.shell("systemctl stop mariadb")
        self.assertEqual(self.show("mariadb", "Result"), "success")
        self.shell("rm -rf /etc/systemd/system/mariadb.service.d; systemctl daemon-reload")

    def start_mariadb_with(self, *lines):
        folder = self.root / "etc/systemd/system/mariadb.service.d"
        folder.mkdir(exist_ok=True)
        (folder / "test.conf").write_text("\n".join(["[Service]", *lines, ""]))
        self.addCleanup(self.stop_mariadb)
        self.shell("systemctl daemon-reload; systemctl restart mariadb")
