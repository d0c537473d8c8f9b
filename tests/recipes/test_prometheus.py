"""The timer's file, through node_exporter, into a Prometheus that has the alert rules."""
import json
import subprocess
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path

from harness import PORT, Machine, listens, network_of, recipe, run, wait_for

EXPORTER, PROMETHEUS = 9100, 9090
TEXTFILES = "var/lib/prometheus/node-exporter"


class Prometheus(Machine):
    def start_on_machines_loopback(self, port, *command):
        with network_of(self.init):
            server = self.enterContext(subprocess.Popen(
                [*command, f"--web.listen-address=127.0.0.1:{port}", "--log.level=error"]))
        self.addCleanup(server.kill)
        wait_for(lambda: server.poll() is not None or listens(self.init, port), command[0])
        self.assertIsNone(server.poll())

    def query(self, expression):
        """The value for each program's name."""
        address = f"http://127.0.0.1:{PROMETHEUS}/api/v1/query?query="
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with network_of(self.init), direct.open(address + urllib.parse.quote(expression),
                                                    timeout=60) as reply:
                return {series["metric"].get("name"): float(series["value"][1])
                        for series in json.load(reply)["data"]["result"]}
        except urllib.error.HTTPError as error:
            self.assertEqual(error.code, 503)  # still starting
            return {}

    def test_the_alert_rules(self):
        run("promtool", "test", "rules", Path(__file__).with_name("alerts.yml"))

    def test_from_the_timer_to_an_alert(self):
        self.install_deb()
        self.start_mariadb_with("Environment=LD_PRELOAD=libweft.so.0")
        self.load_mariadb()
        self.shell(f"""systemd-run -E LD_PRELOAD=libweft.so.0 -p MemoryDenyWriteExecute=yes \\
                -p DynamicUser=yes server {PORT}
            install -d -o nobody /{TEXTFILES}""")
        wait_for(lambda: listens(self.init, PORT), "the server")
        self.shell(recipe("Prometheus", "sh"))
        file = self.root / TEXTFILES / "weft.prom"
        wait_for(lambda: file.exists() or self.assertEqual(self.journal("weft-metrics").count(
            "Failed"), 0, self.journal("weft-metrics")), "the file")
        written = file.stat().st_mtime
        self.assertTrue(file.stat().st_mode & 0o004)
        run("promtool", "check", "metrics", input=file.read_text())

        scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (scratch / "prometheus.yml").write_text(
            recipe("Prometheus", "yaml").replace("/usr/", f"{self.root}/usr/") +
            "global: {scrape_interval: 1s, evaluation_interval: 1s}\n")
        self.start_on_machines_loopback(
            EXPORTER, "prometheus-node-exporter", "--collector.disable-defaults",
            "--collector.textfile", f"--collector.textfile.directory={file.parent}")
        self.start_on_machines_loopback(
            PROMETHEUS, "prometheus", f"--config.file={scratch}/prometheus.yml",
            f"--storage.tsdb.path={scratch}/data")
        self.assertEqual(wait_for(lambda: self.query("weft_multiplexing"), "a scrape"),
                         {"mariadbd": 1, "server": 0})
        self.assertEqual(self.query("node_textfile_scrape_error"), {None: 0})
        self.assertGreater(self.query("weft_scheduler_switches_total")["mariadbd"], 1000)
        self.assertGreater(
            self.query("histogram_quantile(0.99, weft_latency_seconds_bucket)")["mariadbd"], 0)
        self.assertEqual(wait_for(lambda: self.query('ALERTS{alertname="WeftNotMultiplexing"}'),
                                  "an alert"), {"server": 1})
        wait_for(lambda: file.stat().st_mtime > written, "the timer's next run")

        self.shell("""mkdir /etc/systemd/system/weft-metrics.service.d && cd $_
            printf '[Service]\\nEnvironment=CGROUP=missing.service' >cgroup.conf
            systemctl daemon-reload; ! systemctl restart weft-metrics""")
        self.assertEqual(list(file.parent.iterdir()), [])
        self.assertIn("missing.service", self.journal("weft-metrics"))
