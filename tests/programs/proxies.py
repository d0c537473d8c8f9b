"""Web servers with a managing process and threaded workers."""
import os
import random
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import bind, check, free_port, main, wait_until
from serving import Server, children, connected, is_alive, listens, together

CONNECTIONS = 120
# The large one fills a socket's buffers, so that its sender has to wait.
PAGES = {f"/{size}": random.Random(size).randbytes(size) for size in (10, 5000, 70000, 3000000)}


def browse(number, client):
    for path, body in PAGES.items():
        if len(body) < 100000 or number % 10 == 0:
            check(client.get(f"{path}?{number % 30}") == body, f"{path} came back changed")


def apache_configuration(root, ports):
    for path, body in PAGES.items():
        (root / path[1:]).write_bytes(body)
    (root / "conf").write_text(f"""
        LoadModule mpm_worker_module /usr/lib/apache2/modules/mod_mpm_worker.so
        LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
        ServerName test
        Listen 127.0.0.1:{ports[0]}
        Listen 127.0.0.1:{ports[1]}
        Mutex pthread
        User nobody
        Group nogroup
        PidFile {root}/pid
        ErrorLog /dev/stderr
        DocumentRoot {root}
        EnableSendfile On
        KeepAliveTimeout 120
        ThreadLimit 100
        ThreadsPerChild 100
        StartServers 2
        ServerLimit 4
        MaxRequestWorkers 200
        MinSpareThreads 1
        MaxSpareThreads 400
    """)
    return root / "conf"


def apache(settings):
    ports = [free_port(), free_port()]
    settings.scratch.chmod(0o755)
    configuration = apache_configuration(settings.scratch, ports)
    # It signals its whole process group when it stops.
    with Server(settings, "setsid", "setpriv", "--pdeathsig=TERM", "apache2", "-DFOREGROUND",
                "-d", settings.scratch, "-f", configuration) as server:
        for generation in 1, 2:
            server.wait_until(lambda count=generation: server.stderr.read_text().count(
                "resuming normal operations") == count, "Apache is ready")
            with connected(ports, CONNECTIONS) as clients:
                together(clients, browse)
                workers = children(server.process.pid)
                server.others.update(workers)
                check(len(workers) == 2, f"the workers are {workers}")
                for pid in workers:
                    server.check_multiplexed(pid)
                if generation == 1:
                    server.process.send_signal(signal.SIGUSR1)
            if generation == 1:
                server.wait_until(lambda old=workers: not any(map(is_alive, old)),
                                  "the old workers have left")
        server.process.terminate()
        server.check_exit(threads=100)
        log = server.stderr.read_text()
        check(not any(word in log for word in (":error]", ":crit]", ":emerg]", ":warn]",
                                               "exit signal")), "the log has errors")
    for port in ports:
        bind(port)


class Origin(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = PAGES[self.path.partition("?")[0]]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def varnish(settings):
    port = free_port()
    ThreadingHTTPServer.request_queue_size = CONNECTIONS
    origin = ThreadingHTTPServer(("127.0.0.1", 0), Origin)
    threading.Thread(target=origin.serve_forever, daemon=True).start()
    settings.scratch.chmod(0o755)
    state = settings.scratch / "state"
    parameters = [f"-p{name}" for name in ("thread_pool_min=100", "timeout_idle=120",
                                           "connect_timeout=120", "cli_timeout=120")]
    with Server(settings, "varnishd", "-F", "-n", state, "-a", f"127.0.0.1:{port}", "-T", "none",
                "-b", f"127.0.0.1:{origin.server_port}", "-s", "malloc,64m", *parameters) as server:
        server.wait_until(lambda: "Child starts" in server.stderr.read_text() and listens(port),
                          "Varnish is ready")
        with connected([port], CONNECTIONS) as clients:
            for _ in range(3):
                together(clients, browse)
            [cache] = children(server.process.pid)
            server.others.add(cache)
            server.check_multiplexed(cache)
        wait_until(lambda: int(subprocess.check_output(
            ["varnishstat", "-n", state, "-1", "-f", "MAIN.cache_hit"]).split()[1]) >= 500,
            "the hits are counted")
        os.kill(server.process.pid, signal.SIGTERM)
        status = server.process.wait()
        log = server.stderr.read_text()
        check(status == 0 and "Child dies" in log and log.count("Child starts") == 1
              and "anic" not in log, f"the stop was not clean: status {status}")
    bind(port)


main(apache, varnish)
