"""The settings that each peer is tried with. It is judged by its fastest.

Flash attention and an F16 cache are the defaults of both, so they need no flag.
"""

from dataclasses import dataclass

from bench.checkpoints.shapes import read_config
from bench.checkpoints.to_gguf import WEIGHT_TYPES
from bench.runners.workload import Workload

IK_LLAMA = "ik_llama.cpp"
LLAMA = "llama.cpp"


@dataclass(frozen=True)
class Setting:
    weight_type: str
    flags: str

    def __str__(self) -> str:
        return f"{self.weight_type} {self.flags}".strip()


def _flags(peer: str, workload: Workload) -> list[str]:
    if workload.nodes == 1:
        if peer == LLAMA:
            return [""]
        if workload.phase == "streams":
            return ["-rtr -ub 256"]
        return ["-rtr 1 -ub 256" if workload.phase == "prefill" else "-rtr 1"]
    if peer == IK_LLAMA or workload.phase not in ("prefill", "streams"):
        return [""]
    # llama.cpp pipelines micro-batches over RPC. Its default split counts the head as a layer,
    # though prefill runs it for one token only, and so leaves the second server short of work.
    layers = read_config(workload.checkpoint)["num_hidden_layers"]
    split = f"{layers // 2}/{layers - layers // 2 + 1}"
    sizes = (64, 128) if workload.phase == "prefill" else (128,)
    return [f"-ub {rows} -ts {split}" for rows in sizes]


def settings_to_try(peer: str, workload: Workload) -> list[Setting]:
    # On a CPU without BF16 instructions both peers run F16 faster. The files are of one size.
    weight_types = ("BF16",) if workload.phase == "load" else WEIGHT_TYPES
    return [Setting(kind, flags) for kind in weight_types for flags in _flags(peer, workload)]
