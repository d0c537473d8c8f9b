"""Databases. Each function starts one, yields its load, and checks it afterwards."""

import contextlib
import getpass
import shutil
from pathlib import Path

from cache import SOURCES, conda, once
from side import Side, check, find, output

ROWS = 25000


def sysbench(side, workload, *arguments):
    return ["sysbench", workload, "--db-driver=mysql", "--mysql-host=127.0.0.1",
            f"--mysql-port={side.port}", "--mysql-user=root", "--tables=2", f"--table-size={ROWS}",
            "--rand-type=uniform", *arguments]


def sql(side, query):
    return output("mariadb", "--no-defaults", "-h127.0.0.1", f"-P{side.port}", "-uroot", "-NBe",
                  query).strip()


@contextlib.contextmanager
def serve_sql(side, server, data, **environment):
    side.address()
    with side.serve(*server, f"--datadir={data}", "--bind-address=127.0.0.1", f"--port={side.port}",
                    f"--socket={side.folder}/socket", f"--tmpdir={side.folder}", "--skip-log-bin",
                    "--max-connections=1200", "--back-log=4096", "--innodb-buffer-pool-size=256M",
                    "--max-prepared-stmt-count=1000000", ready="ready for connections",
                    farewell="Shutdown complete", **environment) as pid:
        yield pid


def under_sysbench(side, name, server, initialise, workload, connections, **environment):
    def fill(folder):
        output(*initialise, f"--datadir={folder}/data")
        filler = Side("kernel threads", [], side.folder / "filler", side.seconds)
        with serve_sql(filler, server, folder / "data"):
            sql(filler, "CREATE DATABASE sbtest")
            output(*sysbench(filler, workload, "prepare"))

    def load():
        # sysbench repeats a transaction after a deadlock, and stops at any other error.
        report = side.client(*sysbench(side, workload, f"--threads={connections}",
                                       f"--time={side.seconds}", "run"), begins="Threads started")
        return int(find(r"queries:\s+(\d+)", report)[1])

    filled = once(f"{name}-data", fill, output(server[0], "--version"), str(ROWS))
    data = shutil.copytree(filled / "data", side.folder / "data")
    count_rows = "SELECT COUNT(c) FROM sbtest.sbtest1 UNION ALL SELECT COUNT(c) FROM sbtest.sbtest2"
    with serve_sql(side, server, data, **environment) as pid:
        for library in environment.values():
            check(library in Path(f"/proc/{pid}/maps").read_text(), f"{library} is not loaded")
        sql(side, count_rows)  # fills the buffer pool
        yield load
        check(sql(side, count_rows).split() == [str(ROWS)] * 2, "rows were lost")


def mysql(side):
    server = [conda("mysql-server") / "bin/mysqld", "--no-defaults", f"--user={getpass.getuser()}",
              "--innodb-redo-log-capacity=64M", "--mysqlx=OFF"]
    yield from under_sysbench(side, "mysql", server, [*server, "--initialize-insecure"],
                              "oltp_read_write", 512)


def tcmalloc(side):
    """MariaDB, with that allocator preloaded beside weft."""
    common = ["--no-defaults", f"--user={getpass.getuser()}", "--innodb-log-file-size=16M"]
    install = ["mariadb-install-db", *common, "--auth-root-authentication-method=normal"]
    yield from under_sysbench(side, "mariadb", ["mariadbd", *common], install, "oltp_read_only",
                              256, LD_PRELOAD="libtcmalloc_minimal.so.4")


def answered(side, *client):
    return int(find(r"answered (\d+)", side.client(*client, begins="connected"))[1])


def mongodb(side):
    programs = conda("mongodb", "pymongo") / "bin"
    side.address()
    with side.serve(programs / "mongod", "--dbpath", side.folder, "--bind_ip", "127.0.0.1",
                    "--port", side.port, "--nounixsocket", "--quiet", "--wiredTigerCacheSizeGB",
                    "0.25", ready="Waiting for connections"):
        yield lambda: answered(side, programs / "python", SOURCES / "mongodb_load.py", side.port,
                               300, side.seconds)


def slapd(side):
    source, settings = SOURCES / "ldap_load.c", SOURCES / "slapd.conf"
    built = once("ldap", lambda folder: output(
        "cc", "-O2", "-pthread", source, "-lldap", "-llber", "-o", folder / "load"), source)
    url = f"ldap://{side.address()}"
    with side.serve("slapd", "-d", "none", "-f", settings, "-h", url, ready="slapd starting",
                    farewell="slapd stopped"):
        yield lambda: answered(side, built / "load", url, side.seconds)


def rocksdb(side):
    """db_bench, whose threads read and write."""
    keys = "--num=200000"
    filled = once("rocksdb-data", lambda folder: output(
        "db_bench", f"--db={folder}/data", "--benchmarks=fillseq,compact", keys),
        keys, output("db_bench", "--version"))

    def load():
        data = side.folder / "data"
        shutil.rmtree(data, ignore_errors=True)
        shutil.copytree(filled / "data", data)
        report = side.run_to_end("db_bench", f"--db={data}", "--use_existing_db", keys,
                                 "--benchmarks=readrandomwriterandom", "--threads=64",
                                 "--readwritepercent=75", f"--duration={side.seconds}",
                                 "--ops_between_duration_checks=100", "--progress_reports=false")
        reads, found = find(r"reads:(\d+) .* found:(\d+)", report).groups()
        check(reads == found, f"found {found} of {reads} keys")
        return int(find(r"(\d+) operations", report)[1])

    yield load


PROGRAMS = [mysql, tcmalloc, mongodb, slapd, rocksdb]
