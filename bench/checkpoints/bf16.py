"""BF16 values and safetensors files of them. NumPy has no such type, so they are held as bits."""

import json
import math
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.checkpoints.shapes import Shape

Bits = NDArray[np.uint16]

_LENGTH_BYTES = 8


def narrow(values: NDArray[np.float32]) -> Bits:
    return ((values.view(np.uint32) + 0x8000) >> 16).astype(np.uint16)


def widen(bits: Bits) -> NDArray[np.float32]:
    return np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)


def write_safetensors(
    path: Path, shapes: dict[str, Shape], pieces_of: Callable[[Shape], Iterable[Bits]]
) -> None:
    """Write each tensor piece by piece, so that the model need not fit in memory."""
    entries: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, shape in shapes.items():
        begin, end = end, end + 2 * math.prod(shape)
        entries[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [begin, end]}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % _LENGTH_BYTES)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(_LENGTH_BYTES, "little") + header)
        for shape in shapes.values():
            for piece in pieces_of(shape):
                file.write(piece.data)


def map_safetensors(path: Path) -> dict[str, Bits]:
    with path.open("rb") as file:
        entries = json.loads(file.read(int.from_bytes(file.read(_LENGTH_BYTES), "little")))
        data = np.memmap(file, np.uint8, "r", offset=file.tell())
    entries.pop("__metadata__", None)
    tensors = {}
    for name, entry in entries.items():
        if entry["dtype"] != "BF16":
            raise ValueError(f"{path}: {name} is {entry['dtype']}, not BF16")
        begin, end = entry["data_offsets"]
        tensors[name] = data[begin:end].view(np.uint16).reshape(entry["shape"])
    return tensors
