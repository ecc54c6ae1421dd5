"""Speed on one node of two threads and on two nodes of one thread."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import median

from bench.rows.row import Figure, Row, Setup, Target
from bench.runners.peer_settings import settings_to_try
from bench.runners.race import TROUPE, Entrant, race
from bench.runners.troupe import time_troupe
from bench.runners.workload import Workload

_TROUPE_ALONE = "Troupe on one node"

Results = dict[str, Entrant]


def _race(setup: Setup, workload: Workload, *others: Entrant) -> Results:
    print(f"{setup.checkpoint.name}: {workload}", file=sys.stderr)
    peers = [
        Entrant(peer.name, str(setting), partial(peer.time, workload, setting))
        for peer in setup.peers
        for setting in settings_to_try(peer.name, workload)
        if setting.weight_type in setup.peer_types
    ]
    troupe = Entrant(TROUPE, "", partial(time_troupe, setup.troupe, workload))
    return race([troupe, *others, *peers], setup.rounds)


def _figure(entrant: Entrant) -> Figure:
    return Figure(entrant.rate, entrant.setting, [sample.rate for sample in entrant.samples])


def _row(workload: Workload, results: Results, *targets: Target) -> Row:
    figures = {program: _figure(entrant) for program, entrant in results.items()}
    return Row(str(workload), "GB/s" if workload.phase == "load" else "tok/s", figures, [*targets])


def _against_peers(results: Results, wanted: str, least_ratio: float) -> list[Target]:
    rates = [entrant.rate for program, entrant in results.items() if program != TROUPE]
    if not rates:
        return []
    ratio = results[TROUPE].rate / max(rates)
    return [Target(wanted, f"{ratio:.2f}×", ratio >= least_ratio)]


def _against_limit(results: Results, limit_name: str, unit: str, least_share: float) -> Target:
    samples = results[TROUPE].samples
    share = median(sample.share_of_limit or 0 for sample in samples)
    limit = median(sample.limit or 0 for sample in samples)
    wanted = f"{least_share:.0%} of {limit_name}"
    return Target(wanted, f"{share:.1%} of {limit:.1f} {unit}", share >= least_share)


def _prefills(setup: Setup, nodes: int, threads: int) -> Iterator[Workload]:
    for length in setup.prompt_lengths:
        yield Workload(setup.checkpoint, "prefill", nodes, threads, length)


def _decodes(setup: Setup, nodes: int, threads: int) -> Iterator[Workload]:
    for depth in setup.decode_depths:
        yield Workload(setup.checkpoint, "decode", nodes, threads, depth, setup.gen_tokens)


def prefill(setup: Setup) -> Iterator[Row]:
    for workload in _prefills(setup, nodes=1, threads=2):
        results = _race(setup, workload)
        lead = _against_peers(results, "ahead of the best peer", 1.0)
        yield _row(workload, results, *lead, _against_limit(results, "peak", "GFLOP/s", 0.85))


def decode(setup: Setup) -> Iterator[Row]:
    for workload in _decodes(setup, nodes=1, threads=2):
        results = _race(setup, workload)
        lead = _against_peers(results, "level with the best peer or ahead", 1.0)
        yield _row(workload, results, *lead, _against_limit(results, "read bandwidth", "GB/s", 0.9))


def pipelined_prefill(setup: Setup) -> Iterator[Row]:
    for workload in _prefills(setup, nodes=2, threads=1):
        results = _race(setup, workload)
        yield _row(workload, results, *_against_peers(results, "1.8× the best peer", 1.8))


def pipelined_decode(setup: Setup) -> Iterator[Row]:
    for workload in _decodes(setup, nodes=2, threads=1):
        one_node = replace(workload, nodes=1)
        alone = Entrant(_TROUPE_ALONE, "", partial(time_troupe, setup.troupe, one_node))
        results = _race(setup, workload, alone)
        yield _row(one_node, {TROUPE: results.pop(_TROUPE_ALONE)})
        lead = _against_peers(results, "ahead of the best peer", 1.0)
        kept = results[TROUPE].rate / alone.rate
        overhead = Target("95% of our one node of one thread", f"{kept:.1%}", kept >= 0.95)
        yield _row(workload, results, *lead, overhead)


def _streams(setup: Setup, nodes: int, threads: int, least_ratio: float) -> Iterator[Row]:
    workload = Workload(setup.checkpoint, "streams", nodes, threads, 128, 64, streams=16)
    results = _race(setup, workload)
    lead = _against_peers(results, f"{least_ratio}× the best peer", least_ratio)
    yield _row(workload, results, *lead, _against_limit(results, "peak", "GFLOP/s", 0.9))


def streams(setup: Setup) -> Iterator[Row]:
    return _streams(setup, nodes=1, threads=2, least_ratio=1.8)


def pipelined_streams(setup: Setup) -> Iterator[Row]:
    return _streams(setup, nodes=2, threads=1, least_ratio=2.4)


def load(setup: Setup) -> Iterator[Row]:
    workload = Workload(setup.checkpoint, "load", nodes=2, threads_per_node=1)
    results = _race(setup, workload)
    rate = results[TROUPE].rate
    measured = f"{workload.weight_gb:.2f} GB in {workload.weight_gb / rate:.2f} s"
    yield _row(workload, results, Target("1 GB/s", measured, rate >= 1.0))
