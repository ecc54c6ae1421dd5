"""Measure Troupe on an idle GPU beside llama.cpp and `transformers`, on seeded BF16 weights."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from bench.checkpoints.random_weights import write_checkpoint
from bench.checkpoints.shapes import CONFIGS
from bench.checkpoints.to_gguf import ensure_gguf
from bench.gpu.programs import Figures, time_llama, time_troupe
from bench.gpu.pytorch import time_transformers
from bench.gpu.work import WORKS, Work
from bench.rows.row import Figure, Row, Target
from bench.runners.peer_settings import LLAMA
from bench.runners.process import ProgramFailed
from bench.runners.race import TROUPE
from bench.table import markdown_table


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("shape", choices=WORKS)
    add("models", type=Path, help="the folder to write the weights in, unless they are there")
    add("--troupe", type=Path, default=Path("build/troupe"), help="the command to measure")
    add("--llama", type=Path, help="folder with a CUDA llama-bench and llama-batched-bench")
    add("--report", type=Path, help="write REPORT.md and REPORT.json after every figure")
    add("--weights-only", action="store_true", help="write the weights and stop")
    return parser.parse_args()


def _row(work: Work, figures: dict[str, Figure]) -> Row:
    targets = []
    if work.target and TROUPE in figures:
        share = figures[TROUPE].value / work.target
        targets.append(Target(f"{work.target:,} on an H100", f"{share:.0%}", share >= 1))
    return Row(str(work), "tok/s", figures, targets)


def _programs(arguments: argparse.Namespace, checkpoint: Path) -> dict[str, Figures]:
    works, troupe = WORKS[arguments.shape], arguments.troupe.absolute()
    programs = {
        TROUPE: time_troupe(troupe, "", checkpoint, works),
        f"{TROUPE} with priority": time_troupe(troupe, "priority", checkpoint, works),
    }
    if arguments.llama:
        programs[LLAMA] = time_llama(arguments.llama.absolute(), checkpoint, works)
    # Last, because it runs in this process and keeps its share of the card.
    return programs | {"transformers": time_transformers(checkpoint, works)}


def main() -> int:
    arguments = _parse_arguments()
    checkpoint = arguments.models / arguments.shape
    # The file that is written last.
    if not (checkpoint / "config.json").exists():
        write_checkpoint(CONFIGS[arguments.shape], checkpoint, seed=0)
    if arguments.llama:
        ensure_gguf(checkpoint, "BF16")
    if arguments.weights_only:
        return 0

    results: dict[Work, dict[str, Figure]] = {work: {} for work in WORKS[arguments.shape]}
    table, status = "", 0
    for program, figures in _programs(arguments, checkpoint).items():
        try:
            for work, figure in figures:
                print(f"{program}, {work}: {figure.value:.1f}", file=sys.stderr)
                results[work][program] = figure
                rows = [_row(*result) for result in results.items()]
                table = f"### {arguments.shape}\n\n{markdown_table(rows)}\n"
                if arguments.report:
                    Path(f"{arguments.report}.md").write_text(table)
                    text = json.dumps([asdict(row) for row in rows], indent=2)
                    Path(f"{arguments.report}.json").write_text(text + "\n")
        except (ProgramFailed, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            status = 1
    print(table)
    return status


if __name__ == "__main__":
    sys.exit(main())
