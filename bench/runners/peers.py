"""Times a workload with the `llama-bench` or `llama-batched-bench` of llama.cpp or ik_llama.cpp."""

import json
import math
import re
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.checkpoints.to_gguf import ensure_gguf
from bench.runners import process
from bench.runners.peer_settings import IK_LLAMA, Setting
from bench.runners.rpc_servers import rpc_servers
from bench.runners.workload import Sample, Workload


def printed_tests(stdout: bytes) -> list[dict[str, Any]]:
    """The flat JSON objects that a peer printed, even if an abort left their list unclosed."""
    return [json.loads(test) for test in re.findall(rb"\{[^{}]*\}", stdout)]


@dataclass(frozen=True)
class Peer:
    name: str
    folder: Path

    def time(self, workload: Workload, setting: Setting) -> Sample:
        model = ensure_gguf(workload.checkpoint, setting.weight_type)
        if workload.phase == "streams":
            return self._time_streams(model, workload, setting)
        flags = f"-o json -r 1 -t {workload.threads_per_node} {self._length_flags(workload)}"
        command: list[object] = [self.folder / "llama-bench", "-m", model]
        command += [*flags.split(), *setting.flags.split()]
        finished = self._run(command, workload)
        tests = printed_tests(finished.stdout)
        if not tests:
            raise process.ProgramFailed(command, "ended before it had timed anything")
        if workload.phase == "load":
            # llama-bench does not report its load time, so take what its one test leaves over.
            return Sample(workload.weight_gb / (finished.wall_s - tests[-1]["avg_ns"] / 1e9))
        return Sample(tests[-1]["avg_ts"])

    def _time_streams(self, model: Path, workload: Workload, setting: Setting) -> Sample:
        prompt, generated = workload.prompt_tokens, workload.gen_tokens
        # It rounds each stream's share of the context up to 256.
        context = workload.streams * math.ceil((prompt + generated) / 256) * 256
        flags = f"-c {context} -npp {prompt} -ntg {generated} -npl {workload.streams}"
        flags += f" -t {workload.threads_per_node} {setting.flags}"
        command: list[object] = [self.folder / "llama-batched-bench", "-m", model, *flags.split()]
        finished = self._run(command, workload)
        # The last cell of its table is the total rate.
        rates = re.findall(rb"([\d.]+) \|$", finished.stdout + finished.stderr, re.MULTILINE)
        if not rates:
            raise process.ProgramFailed(command, "ended before it had timed anything")
        return Sample(float(rates[-1]))

    def _run(self, command: list[object], workload: Workload) -> process.Finished:
        if workload.nodes == 1:
            return process.run(command)
        # Over RPC, ik_llama.cpp may abort as it cleans up, after it has printed its results.
        tolerated_status = -signal.SIGABRT if self.name == IK_LLAMA else 0
        with rpc_servers(self.folder, workload.nodes, workload.threads_per_node) as addresses:
            remote = ["-ngl", 999, "--rpc", ",".join(addresses)]
            return process.run([*command, *remote], tolerated_status=tolerated_status)

    def _length_flags(self, workload: Workload) -> str:
        prompt, generated = workload.prompt_tokens, workload.gen_tokens
        if self.name == IK_LLAMA:
            return {
                "load": "-p 0 -n 1 -w 0",
                "prefill": f"-p {prompt} -n 0",
                "decode": f"-p 0 -n 0 -gp {prompt},{generated}",
            }[workload.phase]
        return {
            "load": "-p 0 -n 1 --no-warmup",
            # Its own warm-up takes a whole prompt. A short first test touches every weight too.
            "prefill": f"-p 8,{prompt} -n 0 --no-warmup",
            "decode": f"-p 0 -n {generated} -d {prompt}",
        }[workload.phase]
