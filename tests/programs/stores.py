"""Servers that keep data."""
import getpass
import os
import signal
from pathlib import Path

from database import Database
from harness import bind, check, free_port, main, run, wait_until
from serving import Server, connected, is_alive, together

CONNECTIONS, KEYS = 100, 40


def value_of(number, key):
    return f"{number}.{key}." * (1 + key * key)


def memcached(settings):
    port, pid_file, workers = free_port(), settings.scratch / "pid", 64

    def converse(number, client):
        for key in range(KEYS):
            value = value_of(number, key)
            client.expect(f"set {number}.{key} 0 0 {len(value)}\r\n{value}", "STORED")
            check(client.ask("incr total 1").isdigit(), "the total was not raised")
        for key in range(KEYS):
            value = value_of(number, key)
            client.expect(f"get {number}.{key}", f"VALUE {number}.{key} 0 {len(value)}")
            check([client.line(), client.line()] == [value, "END"], "a value came back changed")

    # With -v the daemon keeps its stderr. It lowers its limit on descriptors to -c.
    with Server(settings, "memcached", "-d", "-v", "-u", getpass.getuser(), "-l", "127.0.0.1",
                "-p", port, "-P", pid_file, "-t", workers, "-c", 600) as server:
        wait_until(lambda: pid_file.exists() and pid_file.read_text().endswith("\n"),
                   "memcached is ready")
        daemon = int(pid_file.read_text())
        server.others.add(daemon)
        with connected([port], CONNECTIONS) as clients:
            clients[0].expect("set total 0 0 1\r\n0", "STORED")
            together(clients, converse)
            clients[0].expect("incr total 0", str(CONNECTIONS * KEYS))
            server.check_multiplexed(daemon)
        os.kill(daemon, signal.SIGTERM)
        wait_until(lambda: not is_alive(daemon), "memcached has stopped")
        server.check_exit(threads=workers)
        check(not pid_file.exists(), "the stop was not clean")
    bind(port)


def redis_server(settings, port):
    return Server(settings, "redis-server", "--bind", "127.0.0.1", "--port", port, "--dir",
                  settings.scratch, "--save", "", "--io-threads", 2, "--io-threads-do-reads", "yes",
                  "--lazyfree-lazy-user-del", "yes")


def redis(settings):
    port = free_port()

    def store(number, client):
        for key in range(KEYS):
            client.expect(f"SET {number}.{key} {value_of(number, key)}", "+OK")

    def fetch(number, client):
        for key in range(KEYS):
            client.expect(f"GET {number}.{key}", f"${len(value_of(number, key))}")
            check(client.line() == value_of(number, key), "a value came back changed")

    for first in True, False:
        with redis_server(settings, port) as server:
            server.wait_until(lambda log=server.stdout: "Ready to accept" in log.read_text(),
                              "Redis is ready")
            with connected([port], CONNECTIONS) as clients:
                if first:
                    together(clients, store)
                    clients[0].expect("BGSAVE", "+Background saving started")
                together(clients, fetch)
                server.wait_until(lambda log=server.stdout, saved=not first: saved
                                  or "saving terminated with success" in log.read_text(),
                                  "the data is saved")
                clients[0].expect("SHUTDOWN NOSAVE", "")
            server.check_exit(threads=4)


def mariadb_jemalloc(settings):
    connections, transactions = 128, 1000
    database = Database(settings)
    os.environ["LD_PRELOAD"] = "libjemalloc.so.2"
    os.environ["MALLOC_CONF"] = "background_thread:true"
    server = database.start()
    del os.environ["LD_PRELOAD"]
    with server:
        database.await_ready(server)
        maps = Path(f"/proc/{server.process.pid}/maps").read_text()
        check("libjemalloc" in maps, "jemalloc is not loaded")
        check("jemalloc" in database.query("SELECT @@version_malloc_library"), "malloc is glibc's")
        database.query("CREATE DATABASE sbtest")
        database.sysbench("prepare")
        database.sysbench(f"--threads={connections}", f"--events={transactions}", "--time=0", "run")
        commits = database.query("SHOW GLOBAL STATUS LIKE 'Com_commit'")
        check(int(commits[1]) == transactions, commits)
        verdict = run(*database.client, "--execute", "CHECK TABLE sbtest.sbtest1 EXTENDED")
        check(verdict.split()[-2:] == ["status", "OK"], verdict)
        server.finish(threads=connections, extra=12, stop=True)
        check("Shutdown complete" in server.stderr.read_text(), "the shutdown was not clean")


main(memcached, redis, mariadb_jemalloc)
