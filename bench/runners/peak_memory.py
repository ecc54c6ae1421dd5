"""Watches the memory of a program and of the processes that it starts, through Linux's /proc."""

import re
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bench.runners.process import ProgramFailed

_POLL_S = 0.01


@dataclass(frozen=True)
class Watched:
    pid: int
    stdout: bytes
    # By process id, the highest value seen of each size in /proc/PID/status.
    peak_bytes: dict[int, Counter[str]]


def _record(pid: int, peak_bytes: dict[int, Counter[str]]) -> None:
    # A process or a thread may end at any point in here.
    with suppress(FileNotFoundError, ProcessLookupError):
        sizes = re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
        peak_bytes[pid] |= Counter({name: int(kib) * 1024 for name, kib in sizes})
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                _record(int(child), peak_bytes)


def watch(command: Sequence[object]) -> Watched:
    words = list(map(str, command))
    peak_bytes: dict[int, Counter[str]] = defaultdict(Counter)
    # Files, because nothing drains a pipe during the watch.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        with subprocess.Popen(words, stdout=stdout, stderr=stderr) as program:
            while program.poll() is None:
                _record(program.pid, peak_bytes)
                time.sleep(_POLL_S)
        stdout.seek(0)
        stderr.seek(0)
        if program.returncode != 0:
            raise ProgramFailed(words, f"ended with status {program.returncode}", stderr.read())
        return Watched(program.pid, stdout.read(), dict(peak_bytes))
