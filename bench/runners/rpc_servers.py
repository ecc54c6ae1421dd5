"""Runs a peer's RPC servers, which have no authentication, on loopback."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench.runners.process import ProgramFailed

_HOST = "127.0.0.1"
_START_LIMIT_S = 30


def _free_port() -> int:
    with socket.create_server((_HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((_HOST, port)) == 0


@contextmanager
def _server(binary: Path, threads: int) -> Iterator[str]:
    port = _free_port()
    command = [str(binary), *f"--host {_HOST} --port {port} --threads {threads}".split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + _START_LIMIT_S
            while not _is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise ProgramFailed(command, "never listened")
                time.sleep(0.02)
            yield f"{_HOST}:{port}"
        finally:
            server.kill()


@contextmanager
def rpc_servers(folder: Path, count: int, threads: int) -> Iterator[list[str]]:
    """Yields the servers' addresses."""
    # llama.cpp has renamed rpc-server to ggml-rpc-server.
    binary = next(folder.glob("*rpc-server"), folder / "rpc-server")
    with ExitStack() as servers:
        yield [servers.enter_context(_server(binary, threads)) for _ in range(count)]
