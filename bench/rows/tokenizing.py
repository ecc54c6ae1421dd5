"""Whether tokenizing takes linear time on one endless word, which is BPE's worst case."""

import sys
from collections.abc import Iterator

from bench.rows.row import Figure, Row, Setup, Target
from bench.runners import process
from bench.runners.race import TROUPE

# Pre-tokenizers match letters, white space and punctuation with different branches.
_CHARACTERS = "a !"
_MEGABYTE = 1_000_000
# Linear time gives 10 and quadratic 100. A heap and a spill from the CPU's caches add a little.
_MOST_GROWTH = 15


def _seconds(setup: Setup, text: str) -> float:
    command = [setup.troupe, "tokenize", setup.checkpoint, "-", "--json"]
    return min(process.run(command, text.encode()).wall_s for _ in range(setup.rounds))


def tokenize(setup: Setup) -> Iterator[Row]:
    if not (setup.checkpoint / "tokenizer.json").exists():
        print(f"{setup.checkpoint.name} has no tokenizer to time", file=sys.stderr)
        return
    start_up = _seconds(setup, "a")
    for character in _CHARACTERS:
        one, ten = (_seconds(setup, character * mb * _MEGABYTE) - start_up for mb in (1, 10))
        wanted = f"10 MB in at most {_MOST_GROWTH}× the time"
        target = Target(wanted, f"{ten / one:.1f}×", ten <= _MOST_GROWTH * one)
        yield Row(f"tokenize 1 MB of {character!r}", "s", {TROUPE: Figure(one)}, [target])
