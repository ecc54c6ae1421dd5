"""Times Troupe and its peers in turns, so that a drift in the machine's speed reaches them all."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median

from bench.runners.workload import Sample

TROUPE = "Troupe"


@dataclass
class Entrant:
    program: str
    setting: str
    measure: Callable[[], Sample]
    samples: list[Sample] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return median(sample.rate for sample in self.samples)

    def take_turn(self) -> None:
        self.samples.append(self.measure())
        print(f"  {self.program} {self.setting}: {self.samples[-1].rate:.4g}", file=sys.stderr)


def race(entrants: list[Entrant], rounds: int) -> dict[str, Entrant]:
    """Each program's fastest entrant. All run in the first round, and only those in the rest."""
    fastest: dict[str, Entrant] = {}
    for entrant in entrants:
        entrant.take_turn()
        if entrant.rate >= fastest.get(entrant.program, entrant).rate:
            fastest[entrant.program] = entrant
    for _ in range(rounds - 1):
        for entrant in fastest.values():
            entrant.take_turn()
    return fastest
