"""Measures `troupe serve` through HTTP. Flags that are not listed here go to Troupe.

python -m bench.serving MODEL --nodes 2 --threads 1
"""

import argparse
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from bench.runners import process
from bench.runners.server import Server, serving

Figures = dict[str, Any]

# As in `troupe bench`. Random weights repeat themselves, which would flatter lookup.
NO_SHORTCUTS = ("--no-lookup", "--no-prefix-cache")
DRAW = random.Random(0)


def random_prompt(tokens: int) -> list[int]:
    return DRAW.choices(range(256), k=tokens)


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[min(int(share * len(values)), len(values) - 1)]


def time_streams(server: Server, options: argparse.Namespace) -> Figures:
    prompts = [random_prompt(options.prompt_tokens) for _ in range(options.streams)]
    server.stream(random_prompt(16), 2)
    with ThreadPoolExecutor(options.streams) as pool:
        streams = list(pool.map(lambda prompt: server.stream(prompt, options.gen_tokens), prompts))
    gaps_s = [gap for stream in streams for gap in stream.gaps_s]
    total_s = max(s.arrivals_s[-1] for s in streams) - min(s.start_s for s in streams)
    return {
        "http_tok_s": sum(options.prompt_tokens + stream.tokens for stream in streams) / total_s,
        "median_first_token_s": median(stream.first_token_s for stream in streams),
        "last_first_token_s": max(stream.first_token_s for stream in streams),
        "median_gap_s": median(gaps_s),
        "p99_gap_s": percentile(gaps_s, 0.99),
    }


def throughput(options: argparse.Namespace, flags: list[str]) -> Figures:
    """Prompt and answer tokens a second, through HTTP and in `troupe bench`, which take turns."""
    length = options.prompt_tokens + options.gen_tokens
    bench = [options.troupe, "bench", options.model, "--json", "--concurrency", options.streams]
    bench += ["--prompt-tokens", options.prompt_tokens, "--gen-tokens", options.gen_tokens, *flags]
    turns = []
    for _ in range(options.rounds):
        total_s = json.loads(process.run(bench).stdout)["total_s"]
        cache = ("--context", length, "--kv-tokens", options.streams * (length + 63))
        with serving(options.troupe, options.model, [*flags, *cache, *NO_SHORTCUTS]) as server:
            figures = time_streams(server, options)
        turns.append({"bench_tok_s": options.streams * length / total_s} | figures)
    medians = {name: median(turn[name] for turn in turns) for name in turns[0]}
    return medians | {"http_to_bench": medians["http_tok_s"] / medians["bench_tok_s"]}


def interference(options: argparse.Namespace, flags: list[str]) -> Figures:
    """The gaps of a stream alone, and then while a prompt of the whole context is read."""
    calm_chunks, context = 32, options.long_context
    cache = ("--context", context, "--kv-tokens", 2 * context)
    has_warmed, has_ended = threading.Event(), threading.Event()

    def goes_on(chunks: int) -> bool:
        if chunks == calm_chunks:
            has_warmed.set()
        return not has_ended.is_set()

    with (
        serving(options.troupe, options.model, [*flags, *cache, *NO_SHORTCUTS]) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        running = pool.submit(server.stream, random_prompt(16), context, goes_on)
        running.add_done_callback(lambda _: has_warmed.set())
        has_warmed.wait()
        intruder = server.stream(random_prompt(context - 1), 1)
        has_ended.set()
        gaps_s = running.result().gaps_s
    ordinary_s, disturbed_s = median(gaps_s[: calm_chunks - 1]), gaps_s[calm_chunks - 1 :]
    return {
        "ordinary_gap_s": ordinary_s,
        "median_gap_s": median(disturbed_s),
        "worst_gap_s": max(disturbed_s),
        "worst_to_ordinary": max(disturbed_s) / ordinary_s,
        "long_prompt_s": intruder.first_token_s,
    }


def resident_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) * 1024 / 1e6


def memory(options: argparse.Namespace, flags: list[str]) -> Figures:
    """Resident memory after each tenth of many short requests, a fifth of which are abandoned."""
    server_mb, nodes_mb = [], []

    def ask(index: int) -> None:
        server.stream(random_prompt(1 + index % 4), 2, lambda _: index % 5 > 0)

    with (
        serving(options.troupe, options.model, [*flags, "--context", 256]) as server,
        ThreadPoolExecutor(options.streams) as pool,
    ):
        for _ in range(10):
            list(pool.map(ask, range(options.requests // 10)))
            status = server.status()
            server_mb.append(round(status["resident_bytes"] / 1e6, 1))
            pids = {shard["pid"] for shard in status["shards"]}
            nodes_mb.append(round(sum(map(resident_mb, pids)), 1))
    return {"server_mb": server_mb, "nodes_mb": nodes_mb}


ROWS = {"throughput": throughput, "interference": interference, "memory": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--troupe", type=Path, default=Path("build/troupe"))
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--streams", type=int, default=16)
    parser.add_argument("--prompt-tokens", type=int, default=128)
    parser.add_argument("--gen-tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3, help="of the throughput row")
    parser.add_argument("--long-context", type=int, default=4096, help="of the interference row")
    parser.add_argument("--requests", type=int, default=10_000, help="of the memory row")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each row")
    options, flags = parser.parse_known_args()
    for row in options.rows:
        figures = ROWS[row](options, flags)
        if options.json:
            print(json.dumps({"row": row} | figures), flush=True)
            continue
        print(row)
        for name, value in figures.items():
            print(f"  {name:22}{value if isinstance(value, list) else f'{value:.4g}'}", flush=True)


if __name__ == "__main__":
    main()
