"""Runs a program to its end."""

import os
import shlex
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


class ProgramFailed(Exception):
    def __init__(self, command: Sequence[object], problem: str, stderr: bytes = b"") -> None:
        last_words = stderr[-2000:].decode(errors="replace")
        super().__init__(f"{shlex.join(map(str, command))[:500]} {problem}\n{last_words}".strip())


@dataclass(frozen=True)
class Finished:
    stdout: bytes
    stderr: bytes
    wall_s: float


def run(
    command: Sequence[object],
    stdin: bytes = b"",
    tolerated_status: int = 0,
    env: Mapping[str, str] | None = None,
) -> Finished:
    """`env` is laid over this process's environment."""
    words = list(map(str, command))
    env = {**os.environ, **(env or {})}
    start = time.perf_counter()
    result = subprocess.run(words, input=stdin, env=env, capture_output=True, check=False)
    if result.returncode not in (0, tolerated_status):
        raise ProgramFailed(words, f"ended with status {result.returncode}", result.stderr)
    return Finished(result.stdout, result.stderr, time.perf_counter() - start)
