"""Times the loading of a model over TLS on loopback: python -m bench.link_speed MODEL."""

import argparse
import statistics
from pathlib import Path

from bench.runners import process

TARGET_GB_S = 0.8


def load_gb_s(binary: Path, model: str, nodes: int) -> float:
    """Workers of --nodes have no weight cache, so every byte crosses a link."""
    placement = ["--device", "cpu", "--nodes", nodes, "--threads", 1, "--context", 64]
    lengths = ["--prompt-tokens", 1, "--gen-tokens", 2, "--repeat", 1]
    table = process.run([binary, "bench", model, *placement, *lengths]).stdout.decode()
    load_row = next(row for row in table.splitlines() if row.startswith("load"))
    return float(load_row.split()[-2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--troupe", type=Path, default=Path("build/troupe"))
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rates = [load_gb_s(options.troupe, options.model, options.nodes) for _ in range(options.rounds)]
    print(
        f"load over TLS: median {statistics.median(rates):.2f} GB/s "
        f"({min(rates):.2f} to {max(rates):.2f}), target {TARGET_GB_S}"
    )


if __name__ == "__main__":
    main()
