"""Single measurements. Each returns a dictionary of metric to value."""

import contextlib
import os
import re
import shlex
import socket
import subprocess
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
CPUS = sorted(os.sched_getaffinity(0))
LIMIT_SECONDS = 300
MILLISECONDS = {"us": 1e-3, "ms": 1, "s": 1e3}


def on_cpus(cpus, command):
    return ["taskset", "-c", ",".join(map(str, cpus)), *map(str, command)]


def output(command, **options):
    return subprocess.run(
        command, check=True, capture_output=True, text=True, timeout=LIMIT_SECONDS, **options
    ).stdout


def last_line(command):
    _, value, unit = output(command).splitlines()[-1].split()
    return {unit: float(value)}


def wall_time(command, repeats=1):
    began = time.perf_counter()
    for _ in range(repeats):
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return {"ms": (time.perf_counter() - began) * 1e3 / repeats}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def server(command, port):
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdout=quiet, stderr=quiet) as process:
        try:
            deadline = time.monotonic() + 30
            while True:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{shlex.join(command)} did not start")
                time.sleep(0.05)
            yield process.pid
        finally:
            process.terminate()


def cpu_seconds(pid):
    """Of the process and its children, since Varnish serves from a child."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    process_clock = ~pid << 3 | 2
    return time.clock_gettime(process_clock) + sum(cpu_seconds(int(c)) for c in children)


def http_load(pid, port, connections, seconds):
    """The server has the first CPU and wrk the last, so the server's CPU time is the figure."""
    wrk = ["wrk", "-t1", f"-c{connections}", "--latency", "--timeout=10s"]
    url = f"http://127.0.0.1:{port}/"
    output(on_cpus(CPUS[-1:], [*wrk, "-d1s", url]))
    time.sleep(0.5)
    before = cpu_seconds(pid)
    report = output(on_cpus(CPUS[-1:], [*wrk, f"-d{seconds}s", url]))
    used = cpu_seconds(pid) - before
    requests = int(re.search(r"(\d+) requests in", report)[1])
    p99, unit = re.search(r"99%\s+([\d.]+)(\w+)", report).groups()
    return {"CPU us": used * 1e6 / requests, "p99 ms": float(p99) * MILLISECONDS[unit]}


def http(subject, connections, seconds):
    port = free_port()
    with server(on_cpus(CPUS[:1], subject.command_for("http", port)), port) as pid:
        return http_load(pid, port, connections, seconds)


def varnish(prefix, origin_command, seconds):
    origin, port = free_port(), free_port()
    # Varnish logs every request to a mapped file there, and wants that on tmpfs.
    scratch = tempfile.TemporaryDirectory(dir="/dev/shm")
    with scratch as work, server([*origin_command, str(origin)], origin):
        command = [
            *prefix,
            *f"varnishd -F -j none -T none -n {work} -s malloc,64m -a 127.0.0.1:{port}".split(),
            *f"-b 127.0.0.1:{origin} -p thread_pool_min=600".split(),
        ]
        with server(on_cpus(CPUS[:1], command), port) as pid:
            time.sleep(2)  # it listens before its workers are up
            return http_load(pid, port, 1000, seconds)


def mariadb(prefix, connections, seconds, percentile, *options):
    settings = {"PREFIX": " ".join(prefix), "PERCENTILE": str(percentile)}
    command = [HERE / "mariadb.sh", str(connections), str(seconds), *options]
    queries, latency, cpu = map(float, output(command, env=os.environ | settings).split()[-3:])
    return {"queries/s": queries, f"p{percentile} ms": latency, "CPU us": cpu}


def memcached_command(prefix, port):
    return [*prefix, *f"memcached -l 127.0.0.1 -p {port} -U 0 -u nobody".split()]


def memcached(prefix, load, seconds, apart):
    """The clients share the server's CPUs, or are `apart` on their own."""
    port = free_port()
    serving, asking = (CPUS[:1], CPUS[-1:]) if apart else (CPUS, CPUS)
    with server(on_cpus(serving, memcached_command(prefix, port)), port):
        gets, median = map(float, output(on_cpus(asking, [load, str(port), str(seconds)])).split())
    return {"gets/s": gets, "p50 us": median}


def iowait_seconds():
    return int(Path("/proc/stat").read_text().split()[5]) / os.sysconf("SC_CLK_TCK")


def idle(prefix, seconds):
    port = free_port()
    with server(memcached_command(prefix, port), port) as pid:
        time.sleep(3)
        cpu, iowait = cpu_seconds(pid), iowait_seconds()
        time.sleep(seconds)
        return {
            "% of a CPU": (cpu_seconds(pid) - cpu) * 100 / seconds,
            "% iowait": (iowait_seconds() - iowait) * 100 / seconds,
        }
