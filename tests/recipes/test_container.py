"""The manual's image under podman and crun, with the default seccomp profile and limits."""
import json
import shutil
import tempfile
import threading
import unittest
from pathlib import Path

from harness import (PORT, TARBALL, answers, clients_of, copy_of, debian, kernel_threads, recipe,
                     run, unpack_tarball, wait_for)

CLIENTS, MOST_TASKS = 100, 150
BURST = 100  # requests, which keep a thread on its carrier for long enough to count as a stall


class Container(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        run("mount", "-t", "tmpfs", "tmpfs", cls.scratch)  # podman leaves mounts of its own
        cls.addClassCleanup(run, "umount", "--lazy", cls.scratch)
        cls.weft = unpack_tarball(cls.scratch / "host") / "bin/weft"
        with copy_of(debian("trixie")) as root:
            run("tar", "-cf", cls.scratch / "debian.tar", "-C", root, ".")
        cls.podman("import", cls.scratch / "debian.tar", "localhost/debian:13")
        context = cls.scratch / "context"
        context.mkdir()
        shutil.copy(TARBALL, context)
        (context / "Dockerfile").write_text(recipe("Containers and Kubernetes", "dockerfile"))
        cls.podman("build", "--pull-never", "--network=none", "--tag=service", context)

    @classmethod
    def podman(cls, *words):
        places = [f"--{key}={cls.scratch / name}"
                  for key, name in (("root", "images"), ("runroot", "run"), ("tmpdir", "tmp"))]
        return run("podman", *places, "--runtime=crun", "--cgroup-manager=cgroupfs",
                   "--storage-driver=overlay", "--events-backend=none", *words).strip()

    def start(self, *options):
        """The server is the container's first process, and no root."""
        name = self.podman("run", "--detach", "--pull=never", "--network=none", "--read-only",
                           "--ulimit=nofile=1024", "--ulimit=nproc=1024", "--log-driver=k8s-file",
                           "--user=65534", "--cpus=1", f"--pids-limit={MOST_TASKS}", *options,
                           "service", "server", PORT)
        # The container's monitor runs podman once more as it ends.
        self.addCleanup(wait_for, lambda: str(self.scratch) not in run("ps", "-ewwo", "args"),
                        "podman to end")
        self.addCleanup(self.podman, "rm", "--force", "--time=0", name)
        return name, int(self.podman("inspect", "--format={{.State.Pid}}", name))

    def keep_busy(self, client):
        done = threading.Event()

        def ask():
            turn = 2 + BURST
            while not done.wait(0.01) and answers(client, turn, BURST):
                turn += BURST
        asker = threading.Thread(target=ask)
        asker.start()
        self.addCleanup(asker.join)
        self.addCleanup(done.set)

    def test_it_serves_within_its_limits_and_stops_well(self):
        name, pid = self.start()
        self.assertIn("Seccomp:\t2", Path(f"/proc/{pid}/status").read_text())
        with clients_of(pid, MOST_TASKS + 10) as served:
            self.assertEqual(len(served), MOST_TASKS - 2)
            self.assertLess(kernel_threads(pid), CLIENTS / 2)
            inside = json.loads(self.podman("exec", name, "weft", "stat", "--json", "-p", 1))
            self.assertEqual(inside["now"]["carriers"], 1)
        self.podman("stop", name)
        self.assertEqual(self.podman("inspect", "--format={{.State.ExitCode}}", name), "0")

    def test_advise_works_from_the_host(self):
        _, pid = self.start("--env=LD_PRELOAD=")
        with clients_of(pid, CLIENTS):
            self.assertRegex(run(self.weft, "advise", "-p", pid, 0.5), f"threads +{CLIENTS + 2},")

    def test_the_other_tools_work_from_the_host(self):
        _, pid = self.start()
        self.keep_busy(self.enterContext(clients_of(pid, CLIENTS))[0])
        timeline = self.scratch / "timeline.json"
        for words, expected in (
                (["set", "--policy=virtual"], "policy virtual, was auto"),
                (["stat"], f"threads={CLIENTS + 2} "),
                (["dump"], "accept_connections"),
                (["trace", "latency", 1, 1], "weft's queues: count=[1-9]"),
                (["trace", "switches", 1, 1], "virtual switches +[1-9]"),
                (["trace", "offcpu", 1, 1], ";serve;"),
                (["trace", "stalls", "--threshold=200us", 1, 1], "server")):
            with self.subTest(words):
                self.assertRegex(run(self.weft, *words, "-p", pid), expected)
        with self.subTest("timeline"):
            run(self.weft, "trace", "timeline", "-p", pid, "-o", timeline, 1, 1)
            self.assertGreater(len(json.loads(timeline.read_text())["traceEvents"]), 20)
        with self.subTest("gdb"):
            script = self.weft.parents[1] / "lib/libweft.so.0-gdb.py"
            stacks = run("gdb", "-batch", "-p", pid, "-x", script, "-ex", "weft backtrace")
            self.assertGreaterEqual(stacks.count("serve"), CLIENTS, stacks)
        with self.subTest("top"):
            tmux = ["tmux", "-S", self.scratch / "tmux"]
            run(*tmux, "new-session", "-d", "-x", 120, "-y", 30, self.weft, "top", "-p", str(pid))
            self.addCleanup(run, *tmux, "kill-server")
            wait_for(lambda: run(*tmux, "capture-pane", "-p").count(" server") > 10, "the threads")
