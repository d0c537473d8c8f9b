"""HTTP servers with a thread per connection."""
import contextlib
import hashlib
import re
import resource
import signal
import socket
import subprocess
import sys
from pathlib import Path

from harness import PATIENCE, Program, check, free_port, main, skip


def converse(port, connections, expected_body):
    """Holds that many connections open at once, and checks two replies on each."""
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE))
                   for _ in range(connections)]
        for turn in range(2):
            paths = [f"/{turn}/{number}" for number in range(connections)]
            for client, path in zip(clients, paths):
                client.sendall(f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode())
            for client, path in zip(clients, paths):
                body, reply = expected_body(path), b""
                while len(reply.partition(b"\r\n\r\n")[2]) < len(body):
                    part = client.recv(65536)
                    check(part, f"the connection of {path} was closed")
                    reply += part
                check(reply.startswith(b"HTTP/1.1 200 ") and reply.endswith(b"\r\n\r\n" + body),
                      f"{path} got {reply}")


def load(port, connections):
    """Runs wrk for a number of replies, since a busy machine may manage none in a set time."""
    replies = 5 * connections + 2000
    with subprocess.Popen(["wrk", "-t1", f"-c{connections}", f"-d{PATIENCE}",
                           f"--timeout={PATIENCE}", "-s", Path(__file__).with_name("count.lua"),
                           f"http://127.0.0.1:{port}/", str(replies)],
                          stdout=subprocess.PIPE, text=True) as wrk:
        enough = "enough\n" in wrk.stdout
        wrk.send_signal(signal.SIGINT)
        report = wrk.stdout.read()
    check(enough, f"wrk got fewer than {replies} replies")
    check("requests in" in report and not re.search("Socket errors|Non-2xx", report), report)


def serve(settings, command, connections, expected_body):
    port = free_port()
    with Program(settings, *command, port) as server:
        server.wait_until(server.stdout.read_text, "the server listens")
        converse(port, connections, expected_body)
        load(port, connections)
        server.finish(threads=connections, stop=True)


def python_http(settings):
    serve(settings, [sys.executable, Path(__file__).with_name("threading_server.py")], 200,
          lambda path: hashlib.sha256(path.encode()).hexdigest().encode())


def pthread_http(settings):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 10100:
        skip("10,000 connections need a higher limit on open files")
    serve(settings, [settings.bench, "http"], 10000, lambda _: b"Hello, world!")


main(python_http, pthread_http)
