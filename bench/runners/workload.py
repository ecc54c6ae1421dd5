"""One piece of work, described the same way for every program."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Phase = Literal["load", "prefill", "decode", "streams"]


@dataclass(frozen=True)
class Workload:
    checkpoint: Path
    phase: Phase
    # One node is a single process. More are worker processes on loopback.
    nodes: int
    threads_per_node: int
    # In decode, the tokens that are in the cache before the clock starts.
    prompt_tokens: int = 1
    gen_tokens: int = 1
    # Streams are timed from the first prompt token to the last answer token, and count both kinds.
    streams: int = 1

    @property
    def weight_gb(self) -> float:
        return sum(file.stat().st_size for file in self.checkpoint.glob("*.safetensors")) / 1e9

    def __str__(self) -> str:
        work = {
            "load": "load",
            "prefill": f"prefill {self.prompt_tokens}",
            "decode": f"decode {self.gen_tokens} after {self.prompt_tokens}",
            "streams": f"{self.streams} streams, {self.prompt_tokens} in and {self.gen_tokens} out",
        }[self.phase]
        return f"{work}, {_count(self.nodes, 'node')} of {_count(self.threads_per_node, 'thread')}"


@dataclass(frozen=True)
class Sample:
    # Tokens a second, or GB of checkpoint a second for a load.
    rate: float
    # The share of the machine's peak FLOP/s (prefill) or read bandwidth (decode) that was used,
    # and that limit in GFLOP/s or GB/s. Only Troupe reports these.
    share_of_limit: float | None = None
    limit: float | None = None


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
