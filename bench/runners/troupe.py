"""Times a workload with `troupe bench`."""

import json
from pathlib import Path

from bench.runners import process
from bench.runners.workload import Sample, Workload


def placement_flags(workload: Workload) -> list[str]:
    nodes = f"--nodes {workload.nodes}" if workload.nodes > 1 else ""
    return f"--device cpu --threads {workload.threads_per_node} {nodes}".split()


def time_troupe(binary: Path, workload: Workload) -> Sample:
    lengths = ["--prompt-tokens", workload.prompt_tokens, "--gen-tokens", workload.gen_tokens]
    command = [binary, "bench", workload.checkpoint, "--json", "--repeat", 1, *lengths]
    command += ["--concurrency", workload.streams]
    report = json.loads(process.run([*command, *placement_flags(workload)]).stdout)
    if workload.phase == "load":
        return Sample(workload.weight_gb / report["load_s"])
    if workload.phase == "streams":
        tokens = workload.streams * (workload.prompt_tokens + workload.gen_tokens)
        peak = report["peak_gflop_s"]
        return Sample(tokens / report["total_s"], report["total_gflop_s"] / peak, peak)
    if workload.phase == "prefill":
        used, limit = report["prefill_gflop_s"], report["peak_gflop_s"]
    else:
        used, limit = report["decode_gb_s"], report["read_gb_s"]
    return Sample(report[f"{workload.phase}_tok_s"], used / limit, limit)
