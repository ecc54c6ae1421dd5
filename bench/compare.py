"""Measure Troupe beside ik_llama.cpp and llama.cpp, and hold each figure against its target.

Run it on an idle machine. It prints a Markdown table for each checkpoint, and writes the GGUF files
that the peers need beside the checkpoint if they are missing.
"""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from bench.checkpoints.to_gguf import WEIGHT_TYPES
from bench.rows import memory, speed, tokenizing
from bench.rows.row import Setup
from bench.runners.peer_settings import IK_LLAMA, LLAMA
from bench.runners.peers import Peer
from bench.runners.process import ProgramFailed
from bench.table import markdown_table

ROWS = {
    "prefill": speed.prefill,
    "decode": speed.decode,
    "pipelined-prefill": speed.pipelined_prefill,
    "pipelined-decode": speed.pipelined_decode,
    "streams": speed.streams,
    "pipelined-streams": speed.pipelined_streams,
    "load": speed.load,
    "memory": memory.memory,
    "tokenize": tokenizing.tokenize,
}


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("checkpoints", nargs="+", type=Path, help="folders of BF16 Llama checkpoints")
    add("--troupe", type=Path, default=Path("build/troupe"), help="the command to measure")
    add("--ik-llama", type=Path, help="folder with ik_llama.cpp's llama-bench and RPC server")
    add("--llama", type=Path, help="folder with llama.cpp's llama-bench and RPC server")
    add(
        "--peer-types", nargs="+", choices=WEIGHT_TYPES, default=WEIGHT_TYPES, help="weights to try"
    )
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="what to measure")
    add("--prompt-tokens", nargs="+", type=_positive, default=[512], help="lengths to prefill")
    add("--depths", nargs="+", type=_positive, default=[1], help="prompt lengths to decode after")
    add("--gen-tokens", type=_positive, default=32, help="tokens to decode")
    add("--rounds", type=_positive, default=2, help="turns per program; figures are medians")
    add("--json", type=Path, help="also write the rows, with every sample, to this file")
    return parser.parse_args()


def main() -> None:
    arguments = _parse_arguments()
    folders = {IK_LLAMA: arguments.ik_llama, LLAMA: arguments.llama}
    peers = [Peer(name, folder.absolute()) for name, folder in folders.items() if folder]
    report = {}
    for checkpoint in arguments.checkpoints:
        setup = Setup(
            troupe=arguments.troupe.absolute(),
            peers=peers,
            peer_types=arguments.peer_types,
            checkpoint=checkpoint.absolute(),
            prompt_lengths=arguments.prompt_tokens,
            decode_depths=arguments.depths,
            gen_tokens=arguments.gen_tokens,
            rounds=arguments.rounds,
        )
        rows = [row for name in arguments.rows for row in ROWS[name](setup)]
        print(f"### {setup.checkpoint.name}\n\n{markdown_table(rows)}\n", flush=True)
        report[setup.checkpoint.name] = [asdict(row) for row in rows]
        if arguments.json:
            arguments.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    try:
        main()
    except (ProgramFailed, OSError) as error:
        sys.exit(f"error: {error}")
