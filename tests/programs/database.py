"""MariaDB with a thread per connection."""
import getpass
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import (PATIENCE, USUAL_OTHER_KERNEL_THREADS, Program, bind, check, free_port, main,
                     run, wait_until)

CONNECTIONS, ROWS, TRANSACTIONS = 256, 50000, 2000
EXTRA_KERNEL_THREADS = 12
FLIPPED_CONNECTIONS = 64
# Each change from one policy to another.
FLIPS = ["kernel", "virtual", "auto", "virtual", "kernel", "auto"]
KILLS, WRITERS, COMMITS_BEFORE_KILL = 10, 8, 25


class Database:
    def __init__(self, settings):
        self.settings = settings
        self.port = free_port()
        self.options = ["--no-defaults", f"--datadir={settings.scratch}/data",
                        f"--tmpdir={settings.scratch}", f"--user={getpass.getuser()}",
                        "--skip-name-resolve", "--innodb-log-file-size=32M"]
        self.client = ["mariadb", "--no-defaults", "--host=127.0.0.1", f"--port={self.port}",
                       "--user=root", "--batch", "--skip-column-names", "--unbuffered"]
        shutil.rmtree(settings.scratch / "data", ignore_errors=True)
        run("mariadb-install-db", *self.options, "--auth-root-authentication-method=normal",
            "--skip-test-db", "--force")  # even if the host has no name that resolves

    def start(self, *more):
        return Program(self.settings, "mariadbd", *self.options, *more, "--bind-address=127.0.0.1",
                       f"--port={self.port}", f"--socket={self.settings.scratch}/socket",
                       f"--max-connections={CONNECTIONS + 32}", "--back-log=1024",
                       "--connect-timeout=120", "--thread-handling=one-thread-per-connection")

    @staticmethod
    def await_ready(server):
        server.wait_until(lambda: "ready for connections" in server.stderr.read_text(),
                          "MariaDB is ready")

    def query(self, statement):
        return run(*self.client, "--execute", statement).split()

    def sysbench(self, *arguments):
        return run("sysbench", "oltp_read_write", "--db-driver=mysql", "--mysql-host=127.0.0.1",
                   f"--mysql-port={self.port}", "--mysql-user=root", f"--table-size={ROWS}",
                   "--rand-type=uniform", *arguments)

    def check_table(self):
        """Each transaction deletes a row and inserts it again."""
        rows = self.query("SELECT COUNT(*), SUM(id) FROM sbtest.sbtest1")
        check(rows == [str(ROWS), str(ROWS * (ROWS + 1) // 2)], f"the table has changed: {rows}")
        verdict = self.query("CHECK TABLE sbtest.sbtest1 EXTENDED")
        check(verdict[-2:] == ["status", "OK"], verdict)


def mariadb(settings):
    database = Database(settings)
    with database.start() as server:
        database.await_ready(server)
        database.query("CREATE DATABASE sbtest")
        database.sysbench("prepare")
        report = database.sysbench(f"--threads={CONNECTIONS}", f"--events={TRANSACTIONS}",
                                   "--time=0", "run")
        check(re.search(rf"transactions: +{TRANSACTIONS} ", report), report)
        check(re.search(r"reconnects: +0 ", report), report)
        status = database.query("SHOW GLOBAL STATUS WHERE variable_name IN "
                                "('Com_commit', 'Max_used_connections')")
        check(int(status[1]) == TRANSACTIONS and int(status[3]) >= CONNECTIONS, status)
        database.check_table()
        server.finish(threads=CONNECTIONS, extra=EXTRA_KERNEL_THREADS, stop=True)
        check("Shutdown complete" in server.stderr.read_text(), "the shutdown was not clean")


def flip(server, policy):
    """Returns after a second, or later if the threads have not moved by then."""
    def has_followed():
        leased = server.live_statistics()["now"]["leased"]
        return {"kernel": leased >= FLIPPED_CONNECTIONS, "virtual": not leased}.get(policy, True)

    run(server.settings.weft, "set", "-p", server.process.pid, "--policy", policy)
    time.sleep(1)
    server.wait_until(has_followed, f"the threads follow the policy {policy}")


def flips(settings):
    """The policy changes every second, under load."""
    database, reports, flipped = Database(settings), [], False

    def keep_busy():
        while not flipped:
            reports.append(database.sysbench(f"--threads={FLIPPED_CONNECTIONS}",
                                             f"--time={len(FLIPS) + 1}", "run"))

    with ThreadPoolExecutor() as background, database.start() as server:
        database.await_ready(server)
        database.query("CREATE DATABASE sbtest")
        database.sysbench("prepare")
        load = background.submit(keep_busy)
        for policy in FLIPS:
            flip(server, policy)
        flipped = True
        load.result()
        # sysbench fails on any error but a conflict over rows, after which it tries again.
        check(all(re.search(r"reconnects: +0 ", report) for report in reports), reports)
        done = sum(int(re.search(r"transactions: +(\d+)", report)[1]) for report in reports)
        commits = int(database.query("SHOW GLOBAL STATUS LIKE 'Com_commit'")[1])
        check(0 < done == commits, f"{done} transactions made {commits} commits")
        database.check_table()

        def kernel_threads_have_gone():
            now = server.live_statistics()["now"]
            count = len(list(Path(f"/proc/{server.process.pid}/task").iterdir()))
            return count <= now["carriers"] + USUAL_OTHER_KERNEL_THREADS + EXTRA_KERNEL_THREADS

        server.wait_until(kernel_threads_have_gone, "the kernel threads have gone")
        leases = server.live_statistics()["counters"]["leases"]
        check(leases["policy"] >= FLIPPED_CONNECTIONS, leases)
        check(leases["ended"] >= 2 * FLIPPED_CONNECTIONS, leases)
        server.finish(threads=FLIPPED_CONNECTIONS, extra=EXTRA_KERNEL_THREADS, stop=True)
        check("[ERROR]" not in server.stderr.read_text(), "MariaDB reported an error")


def write_until_killed(database, server, first_id):
    """Returns the ids whose commits a client saw succeed."""
    script = database.settings.scratch / "writer.sql"
    writers = []
    for writer in range(WRITERS):
        script.unlink(missing_ok=True)
        ids = range(first_id + writer, first_id + 100000, WRITERS)
        script.write_text("".join(f"INSERT INTO d.t VALUES ({i}); SELECT {i};\n" for i in ids))
        with script.open() as statements:
            writers.append(subprocess.Popen(database.client, stdin=statements, text=True,
                                            stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
    acknowledged = [writer.stdout.readline() for writer in writers
                    for _ in range(COMMITS_BEFORE_KILL)]
    server.process.kill()
    server.process.wait()
    bind(database.port)
    for writer in writers:
        acknowledged += writer.stdout.readlines()
        check(writer.wait(PATIENCE) != 0, "a writer had finished before the kill")
    return {int(line) for line in acknowledged}


def finds_itself_damaged(server):
    wait_until(lambda: server.process.poll() is not None
               or "ready for connections" in server.stderr.read_text(), "MariaDB starts or ends")
    return server.process.poll() and "Data structure corruption" in server.stderr.read_text()


def check_commits(database, acknowledged):
    lost = acknowledged - set(map(int, database.query("SELECT id FROM d.t")))
    check(not lost, f"{len(lost)} acknowledged commits were lost, such as {sorted(lost)[:5]}")


def check_all_but_undo_history(database, acknowledged):
    """At this level InnoDB replays its redo log, but does not read the undo logs."""
    with database.start("--innodb-force-recovery=5") as server:
        database.await_ready(server)
        check_commits(database, acknowledged)
        verdict = database.query("CHECK TABLE d.t")
        check(verdict[-2:] == ["status", "OK"], verdict)


def outlives_kills(settings):
    """False if the undo history was damaged on the way, and nothing else."""
    database = Database(settings)
    acknowledged = set()
    for kills in range(KILLS + 1):
        with database.start() as server:
            if kills and finds_itself_damaged(server):
                print(server.stderr.read_text())
                check_all_but_undo_history(database, acknowledged)
                print(f"kill {kills} damaged the undo history, and lost no commit")
                return False
            database.await_ready(server)
            if not kills:
                database.query("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY)")
            check_commits(database, acknowledged)
            if kills < KILLS:
                acknowledged |= write_until_killed(database, server, kills * 100000)
            else:
                server.finish(threads=1, extra=EXTRA_KERNEL_THREADS, stop=True)
    print(f"all {len(acknowledged)} acknowledged commits outlived {KILLS} kills")
    return True


def durability(settings):
    """MariaDB 10.11 damages its own undo history in about one such series in a hundred, on kernel
    threads too. That ends a series early, so a new database must then outlive a whole one."""
    check(outlives_kills(settings) or outlives_kills(settings),
          "the undo history was damaged twice, which is too often for MariaDB's own fault")


if __name__ == "__main__":
    main(mariadb, flips, durability)
