"""Write a checkpoint of seeded random BF16 weights in the shape of a published model."""

import argparse
import json
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.checkpoints import bf16
from bench.checkpoints.shapes import CONFIGS, Config, Shape, tensor_shapes

_PIECE_VALUES = 1 << 18
_WEIGHT_SPREAD = np.float32(0.02)


def write_checkpoint(config: Config, folder: Path, seed: int) -> None:
    generator = np.random.default_rng(seed)
    # Picking from a table is several times faster than drawing each weight, and keeps the bell
    # curve, so the exponents vary as much as those of trained weights.
    table = bf16.narrow(generator.standard_normal(1 << 16, np.float32) * _WEIGHT_SPREAD)

    def pieces_of(shape: Shape) -> Iterator[bf16.Bits]:
        if len(shape) == 1:
            yield bf16.narrow(generator.uniform(0.5, 1.5, shape).astype(np.float32))
            return
        for left in range(math.prod(shape), 0, -_PIECE_VALUES):
            yield table.take(generator.integers(0, len(table), min(left, _PIECE_VALUES), np.uint16))

    folder.mkdir(parents=True, exist_ok=True)
    bf16.write_safetensors(folder / "model.safetensors", tensor_shapes(config), pieces_of)
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=CONFIGS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    write_checkpoint(CONFIGS[arguments.shape], arguments.folder, arguments.seed)


if __name__ == "__main__":
    main()
