"""Starts `troupe` processes that a test talks to while they run."""

import hashlib
import os
import re
import select
import socket
import subprocess
import time
from contextlib import contextmanager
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


def write_key(folder):
    """The folder's cluster key, made if there is none."""
    path = folder / "cluster.key"
    if not path.exists():
        key = os.urandom(32)
        path.touch(0o600)
        path.write_text(f"troupe-key-v1:{key.hex()}:{hashlib.sha256(key).hexdigest()[:8]}\n")
    return path


def write_cluster(folder, lines_by_port):
    """A cluster file of nodes w0, w1 and so on, each with further lines of its own, and a key."""
    write_key(folder)
    path = folder / "cluster.toml"
    path.write_text(
        "".join(
            f'[[node]]\nname = "w{index}"\naddress = "127.0.0.1:{port}"\nthreads = 1\n{lines}\n'
            for index, (port, lines) in enumerate(lines_by_port.items())
        )
    )
    return path


@contextmanager
def running_node(troupe, cluster, index, **options):
    with Process(troupe, "node", "--config", cluster, "--name", f"w{index}", **options) as node:
        node.output.until("listening on")
        yield node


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


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports
