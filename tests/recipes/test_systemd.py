"""The .deb under systemd: MariaDB's own unit, and the example server under each setting."""
import contextlib
import itertools
import json
import re

from harness import PORT, Machine, clients_of, kernel_threads, recipe, wait_for

CLIENTS = 100
PRELOAD = "Environment=LD_PRELOAD=libweft.so.0"
# MariaDB itself runs under all of these together.
HARDENING = [
    "CapabilityBoundingSet=", "DevicePolicy=closed", "IPAddressDeny=link-local",
    "KeyringMode=private", "LockPersonality=yes", "NoNewPrivileges=yes", "PrivateDevices=yes",
    "PrivateIPC=yes", "PrivateMounts=yes", "PrivateNetwork=yes", "PrivateTmp=yes",
    "PrivateUsers=yes", "ProcSubset=pid", "ProtectClock=yes", "ProtectControlGroups=yes",
    "ProtectHome=yes", "ProtectHostname=yes", "ProtectKernelLogs=yes", "ProtectKernelModules=yes",
    "ProtectKernelTunables=yes", "ProtectProc=invisible", "RemoveIPC=yes",
    "RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX", "RestrictNamespaces=yes",
    "RestrictRealtime=yes", "RestrictSUIDSGID=yes", "SecureBits=noroot noroot-locked",
    "SystemCallArchitectures=native", "SystemCallFilter=@system-service", "TasksMax=200",
    "UMask=0077",
]
# Each leaves the threads virtual. Several for one unit are separated by semicolons.
HARMLESS = [
    *HARDENING, "AmbientCapabilities=CAP_NET_BIND_SERVICE", "CPUAffinity=0", "CPUQuota=50%",
    "CPUSchedulingPolicy=batch", "CPUSchedulingPolicy=idle", "DynamicUser=yes",
    "InaccessiblePaths=/proc", "InaccessiblePaths=/sys", "LimitAS=1G", "LimitDATA=500M",
    "LimitFSIZE=0", "LimitMEMLOCK=0", "LimitMSGQUEUE=0", "LimitNOFILE=256", "LimitNPROC=200",
    "LimitSIGPENDING=0", "LimitSTACK=128K", "Nice=19", "NoExecPaths=/;ExecPaths=/usr",
    "ProtectSystem=strict", "RestrictAddressFamilies=AF_INET", "SystemCallFilter=~@aio",
    "SystemCallFilter=@system-service;SystemCallErrorNumber=EPERM",
    "SystemCallFilter=@system-service;SystemCallFilter=~@privileged @resources",
    "SystemCallFilter=~@chown @clock @debug @ipc @keyring @memlock @module @mount @setuid @sync",
    "TemporaryFileSystem=/var:ro",
]
TIGHT_FILTER = "SystemCallFilter=@basic-io @file-system @network-io @process @signal madvise"
# With what weft says as it leaves the service on kernel threads.
FALLBACKS = {
    "MemoryDenyWriteExecute=yes": "MemoryDenyWriteExecute",
    "SystemCallFilter=~@io-event": "SystemCallFilter does not allow epoll",
    "SystemCallFilter=~@timer": "SystemCallFilter does not allow timerfd",
    "SystemCallFilter=~prctl": "SystemCallFilter does not allow prctl",
    TIGHT_FILTER: "SystemCallFilter does not allow",
    TIGHT_FILTER + ";InaccessiblePaths=/proc": "SystemCallFilter does not allow",
    TIGHT_FILTER + ";MemoryDenyWriteExecute=yes": "MemoryDenyWriteExecute",
    TIGHT_FILTER + ";SystemCallErrorNumber=EPERM": "SystemCallFilter does not allow",
}


class Systemd(Machine):
    units = (f"server-{number}" for number in itertools.count())

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.install_deb()

    @contextlib.contextmanager
    def server(self, settings):
        """Gives its unit and pid. It must end well. Its user has no other process to count."""
        unit = next(self.units)
        self.shell('systemd-run --service-type=exec --remain-after-exit --uid=games "$@"', "-u",
                   unit, *(f"--property={one}" for one in settings.split(";")), "server", PORT)
        try:
            yield unit, self.main_pid(unit)
            self.shell('systemctl kill "$1"', unit)
            wait_for(lambda: self.show(unit, "SubState") != "running", "the server to end")
            self.assertEqual(self.show(unit, "SubState"), "exited", self.journal(unit))
        finally:
            self.shell('systemctl stop "$1"', unit)

    def observe(self, settings, count=CLIENTS):
        """The clients served and the kernel threads for them, and what weft said."""
        with self.server(settings) as (unit, pid), clients_of(pid, count) as served:
            threads = kernel_threads(pid)
        return len(served), threads, "".join(re.findall("weft: .*", self.journal(unit)))

    def test_threads_stay_virtual_under_each_setting(self):
        for settings in HARMLESS:
            with self.subTest(settings):
                served, threads, said = self.observe(f"{PRELOAD};{settings}")
                self.assertEqual((served, said), (CLIENTS, ""))
                self.assertLess(threads, CLIENTS / 2)

    def test_weft_stands_aside_where_a_setting_leaves_it_no_room(self):
        for settings, reason in FALLBACKS.items():
            with self.subTest(settings):
                self.assertEqual(self.observe(settings), (CLIENTS, CLIENTS + 2, ""))
                served, threads, said = self.observe(f"{PRELOAD};{settings}")
                self.assertEqual((served, threads), (CLIENTS, CLIENTS + 2))
                self.assertRegex(said, f"^weft: using kernel threads: .*{reason}")

    def test_a_limit_on_tasks_admits_as_many_clients_as_on_kernel_threads(self):
        for key, most, more in itertools.product(("TasksMax", "LimitNPROC"), (3, 4, 5, 6, 8, 50),
                                                 ("", ";SystemCallFilter=@system-service")):
            with self.subTest(settings := f"{key}={most}{more}"):
                self.assertEqual(self.observe(settings, most + 3)[0], most - 2)
                self.assertEqual(self.observe(f"{PRELOAD};{settings}", most + 3)[0], most - 2)

    def test_the_program_gets_every_descriptor(self):
        self.assertEqual(self.observe(f"{PRELOAD};LimitNOFILE={CLIENTS + 5}")[0], CLIENTS)

    def test_the_limit_on_tasks_can_be_lifted(self):
        served, _, _ = self.observe(f"{PRELOAD} WEFT_MAX_THREADS=unlimited;TasksMax=50")
        self.assertEqual(served, CLIENTS)

    def test_a_cpu_quota_sets_the_carriers(self):
        self.assertIn(" 1 carriers", self.observe(f"{PRELOAD} WEFT_VERBOSE=1;CPUQuota=100%")[2])

    def test_mariadb_with_the_drop_in_and_back(self):
        self.addCleanup(self.stop_mariadb)
        self.assertEqual(recipe("systemd", "ini").strip(), self.shell(
            "grep -v '^#' /usr/share/doc/weft/examples/mariadb-weft.conf").strip())
        self.shell("systemctl start mariadb")
        self.assertIn("weft: active in process", self.shell(recipe("systemd", "sh")))
        self.expect_mariadb_under("weft")

        self.assertIn("policy kernel", self.shell(recipe("Rolling back", "sh")))
        self.load_mariadb()
        report = json.loads(self.shell('weft stat --json -p "$(pidof mariadbd)"'))
        self.assertGreater(report["counters"]["leases"]["policy"], 0)

        self.shell(recipe("Rolling back", "sh", 1))
        self.assertEqual(self.shell("mariadb -Ne 'SELECT SUM(n) FROM recipe.t'"), "3000\n")
        self.assertNotIn("libweft", self.shell('cat "/proc/$(pidof mariadbd)/maps"'))

    def test_mariadb_with_all_the_hardening(self):
        self.start_mariadb_with(PRELOAD, "AmbientCapabilities=", "ExecStartPost=", *HARDENING)
        self.expect_mariadb_under("weft")
