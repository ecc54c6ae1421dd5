"""Time `troupe reshard` against `cp` on one checkpoint, and watch its heap."""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

from bench.runners.peak_memory import watch
from bench.runners.process import run


def _time_cp(source: Path, target: Path) -> tuple[float, float]:
    """Seconds until `cp` ends, and until its copy is on the disk."""
    os.sync()
    start = time.perf_counter()
    run(["cp", "--recursive", "--dereference", "--reflink=never", source, target])
    copied = time.perf_counter()
    os.sync()
    synced = time.perf_counter()
    shutil.rmtree(target)
    os.sync()
    return copied - start, synced - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument(
        "steps",
        nargs="*",
        default=["meta:8", "meta:2", "safetensors:4"],
        metavar="FORMAT:SHARDS",
        help="each reshards the output of the one before",
    )
    parser.add_argument("--troupe", type=Path, default=Path("build/troupe"))
    parser.add_argument("--scratch", type=Path, help="has room for two copies")
    arguments = parser.parse_args()

    print("| To | Size | `cp` | `cp` and `sync` | `reshard` | Against `cp` | Peak heap |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        source = arguments.checkpoint
        for index, step in enumerate(arguments.steps):
            layout, shards = step.split(":")
            target = Path(scratch, str(index))
            size = sum(file.stat().st_size for file in source.iterdir())
            cp_s, synced_s = _time_cp(source, target)
            flags = ["--format", layout, "--shards", shards]
            start = time.perf_counter()
            watched = watch([arguments.troupe, "reshard", source, target, *flags])
            reshard_s = time.perf_counter() - start
            heap = watched.peak_bytes[watched.pid]["RssAnon"]
            print(
                f"| {step} | {size / 1e9:.1f} GB | {cp_s:.1f} s | {synced_s:.1f} s "
                f"| {reshard_s:.1f} s | {reshard_s / cp_s:.2f}× | {heap / 1e6:.0f} MB |",
                flush=True,
            )
            if index > 0:
                shutil.rmtree(source)
            source = target


if __name__ == "__main__":
    main()
