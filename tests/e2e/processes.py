"""Starts `troupe` processes that a test talks to while they run."""

import os
import re
import select
import socket
import subprocess
import time
from pathlib import Path

PATIENCE_S = 60


class Reader:
    """Reads a pipe or a terminal up to a pattern."""

    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.unread = b""

    def until(self, pattern):
        """The match, whose first group is all that came before it."""
        expression = re.compile(rb"(?s)(.*?)" + pattern.encode())
        while not (match := expression.match(self.unread)):
            assert select.select([self.descriptor], [], [], PATIENCE_S)[0], self.unread
            block = os.read(self.descriptor, 65536)
            assert block, f"no {pattern!r} in {self.unread!r}"
            self.unread += block
        self.unread = self.unread[match.end() :]
        return match


class Process(subprocess.Popen):
    def __init__(self, troupe, *args, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        super().__init__([troupe.path, *map(str, args)], **{**pipes, **options})
        self.output = self.stdout and Reader(self.stdout.fileno())
        self.log = self.stderr and Reader(self.stderr.fileno())

    def __exit__(self, *exception):
        self.kill()
        super().__exit__(*exception)

    def worker_pids(self, count):
        return [int(self.log.until(r"pid (\d+)\n")[2]) for _ in range(count)]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports
