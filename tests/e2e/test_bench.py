"""The benchmark scripts still fit the command. How fast anything runs is not judged here."""

import json
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
from safetensors.torch import load_file
from tiny_models import tiny_checkpoint, tiny_copy


def run_script(module: str, *arguments: object) -> str:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True, timeout=300)


@pytest.mark.parametrize("weight_type", ["BF16", "F16"])
def test_the_peers_get_the_same_weights(tmp_path, weight_type):
    checkpoint = tiny_copy("llama3", tmp_path)
    path = run_script("bench.checkpoints.to_gguf", checkpoint, "--type", weight_type).strip()
    written = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    weights = load_file(checkpoint / "model.safetensors")
    assert len(written) == len(weights)
    for name, gguf_name, stored in [
        ("model.layers.2.mlp.down_proj.weight", "blk.2.ffn_down.weight", weight_type),
        ("model.norm.weight", "output_norm.weight", "F32"),
    ]:
        tensor = written[gguf_name]
        assert tensor.tensor_type.name == stored
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        # F16 holds a BF16 value exactly, unless it is subnormal there.
        np.testing.assert_allclose(values, weights[name].float(), rtol=0, atol=2**-25)


def test_every_speed_row_gets_a_figure_and_a_verdict(troupe, tmp_path):
    report = tmp_path / "report.json"
    speed_rows = ("prefill", "decode", "pipelined-prefill", "pipelined-decode", "load")
    flags = ("--troupe", troupe.path, "--json", report, "--rounds", 1, "--rows", *speed_rows)
    table = run_script("bench.compare", tiny_checkpoint("llama3"), *flags)
    rows = json.loads(report.read_text())["llama3"]
    assert [len(row["targets"]) for row in rows] == [1, 1, 0, 0, 1, 1]
    for row in rows:
        assert row["figures"]["Troupe"]["value"] > 0
        assert f"| {row['work']} |" in table
