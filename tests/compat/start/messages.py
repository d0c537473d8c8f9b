"""Usage: messages.py WEFT SUBJECT. weft's messages reach the user, and nobody else."""
import contextlib
import os
import resource
import socket
import subprocess
import sys
import tempfile
import unittest

WEFT, SUBJECT = sys.argv[1:]
REPORT = b"weft: threads created=8"


def run(stderr, *command, **settings):
    subprocess.run([WEFT, "run", "--stats", "--verbose", "--", *(command or [SUBJECT])],
                   stdout=subprocess.DEVNULL, stderr=stderr, timeout=60, check=True, **settings)


def through_socket(environment):
    ours, theirs = socket.socketpair()
    with ours, ours.makefile("rb") as received:
        with theirs:
            run(theirs, env={**os.environ, **environment(os.fstat(theirs.fileno()))})
        return received.read()


class Messages(unittest.TestCase):
    def test_a_log_gets_them(self):
        with tempfile.TemporaryFile() as log:
            run(log)
            log.seek(0)
            self.assertIn(REPORT, log.read())

    def test_a_pipe_and_a_terminal_get_them(self):
        for ours, theirs in (os.pipe(), os.openpty()):
            run(theirs)
            os.close(theirs)
            received = b""
            with contextlib.suppress(OSError):  # a terminal ends with EIO
                while more := os.read(ours, 4096):
                    received += more
            os.close(ours)
            self.assertIn(REPORT, received)

    def test_the_journal_gets_them(self):
        self.assertIn(REPORT, through_socket(
            lambda file: {"JOURNAL_STREAM": f"{file.st_dev}:{file.st_ino}"}))

    def test_a_client_gets_none(self):
        self.assertEqual(through_socket(lambda _: {}), b"")
        self.assertEqual(through_socket(
            lambda file: {"JOURNAL_STREAM": f"{file.st_dev}:{file.st_ino + 1}"}), b"")

    def test_a_data_file_gets_none(self):
        for mode in ("roomy-table", "full-table"):
            with tempfile.NamedTemporaryFile() as data:
                run(subprocess.DEVNULL, SUBJECT, mode, data.name)
                self.assertEqual(data.read(), b"")

    def test_they_raise_no_signal(self):
        ours, theirs = os.pipe()
        os.close(ours)
        run(theirs)
        os.close(theirs)
        with tempfile.TemporaryFile() as log:
            run(log, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))

    def test_a_full_pipe_does_not_stop_the_program(self):
        ours, theirs = os.pipe2(os.O_NONBLOCK)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(theirs, bytes(4096))
        os.set_blocking(theirs, True)
        run(theirs)
        os.close(ours)
        os.close(theirs)


unittest.main(argv=sys.argv[:1])
