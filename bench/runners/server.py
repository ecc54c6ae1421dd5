"""Runs `troupe serve`, and times its answers as a client sees them."""

import http.client
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any
from urllib.parse import urlsplit

from bench.runners.process import ProgramFailed


@dataclass(frozen=True)
class Stream:
    """When a request was sent, and when each chunk with tokens came."""

    start_s: float
    arrivals_s: list[float]
    tokens: int

    @property
    def first_token_s(self) -> float:
        return self.arrivals_s[0] - self.start_s

    @property
    def gaps_s(self) -> list[float]:
        return [after - before for before, after in pairwise(self.arrivals_s)]


@dataclass(frozen=True)
class Server:
    address: str

    def status(self) -> Any:
        with self._ask("/status") as response:
            return json.load(response)

    def stream(
        self, prompt: list[int], tokens: int, goes_on: Callable[[int], bool] = lambda _: True
    ) -> Stream:
        """`goes_on` hears how many chunks have come, and may end the stream."""
        body = {"prompt": prompt, "max_tokens": tokens, "temperature": 0, "ignore_eos": True}
        body |= {"stream": True, "return_token_ids": True}
        lines: list[bytes] = []
        arrivals_s: list[float] = []
        start_s = time.perf_counter()
        with self._ask("/v1/completions", json.dumps(body)) as response:
            # Parsing waits, because this client may share the server's cores.
            for line in response:
                if b'"token_ids"' in line:
                    arrivals_s.append(time.perf_counter())
                    lines.append(line)
                    if not goes_on(len(lines)):
                        break
                elif line.startswith(b'data: {"error"'):
                    raise RuntimeError(line.decode())
        chunks = [json.loads(line.removeprefix(b"data: ")) for line in lines]
        return Stream(start_s, arrivals_s, sum(len(c["choices"][0]["token_ids"]) for c in chunks))

    @contextmanager
    def _ask(self, path: str, body: str | None = None) -> Iterator[http.client.HTTPResponse]:
        connection = http.client.HTTPConnection(self.address)
        try:
            connection.request("GET" if body is None else "POST", path, body)
            with connection.getresponse() as response:
                if response.status != 200:
                    raise RuntimeError(response.read().decode())
                yield response
        finally:
            connection.close()


@contextmanager
def serving(binary: object, model: object, flags: Sequence[object]) -> Iterator[Server]:
    command = list(map(str, [binary, "serve", model, "--port", 0, "--json", *flags]))
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            assert process.stdout
            if not (announcement := process.stdout.readline()):
                log.seek(0)
                raise ProgramFailed(command, "did not start", log.read())
            yield Server(urlsplit(json.loads(announcement)["url"]).netloc)
        finally:
            process.terminate()
