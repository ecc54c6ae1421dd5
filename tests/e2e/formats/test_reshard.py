"""`troupe reshard` keeps every byte, and writes what PyTorch and `transformers` read."""

import json
import shutil
import zipfile
from dataclasses import replace

import pytest
import torch
from reference_model import logprob_table
from safetensors.torch import load_file
from tiny_models import random_tokens, tiny_checkpoint

from formats.meta_models import (
    LLAMA2,
    LLAMA3,
    MODELS,
    TOKENS,
    assert_identical,
    files_under,
    scores,
    shard_name,
)


def reshard(troupe, source, target, shards, layout=None):
    troupe("reshard", source, target, "--shards", shards, *(("--format", layout) if layout else ()))
    return target


def load_shard(folder, rank, **options):
    return torch.load(folder / shard_name(rank), weights_only=True, **options)


def load_safetensors(folder):
    return {k: v for file in folder.glob("*.safetensors") for k, v in load_file(file).items()}


@pytest.mark.parametrize("name", MODELS)
def test_one_two_eight_four_one(troupe, tmp_path, name):
    first = folder = MODELS[name].save(tmp_path / "first")
    before = files_under(first)
    for count in (2, 8, 4, 1):
        folder = reshard(troupe, folder, tmp_path / str(count), count)
        carried = {"params.json", "tokenizer.model"}
        assert {file.name for file in folder.iterdir()} == {
            *carried,
            *map(shard_name, range(count)),
        }
        assert all((folder / file).read_bytes() == before[first / file] for file in carried)
        for rank in range(count):
            assert_identical(load_shard(folder, rank), MODELS[name].shard(rank, count))
            with zipfile.ZipFile(folder / shard_name(rank)) as archive:
                assert archive.testzip() is None
    assert_identical(load_shard(folder, 0, mmap=True), load_shard(first, 0))
    assert files_under(first) == before


def test_tensors_of_many_pieces(troupe, tmp_path):
    """Each of the MLP's matrices is copied and fed in many pieces."""
    wide = replace(LLAMA2, params=LLAMA2.params | {"multiple_of": 70_000}, ffn=70_000)
    first = wide.save(tmp_path / "first")
    split = reshard(troupe, first, tmp_path / "split", 4)
    assert_identical(load_shard(split, 3), wide.shard(3, 4))
    assert scores(troupe, split, tokens=TOKENS[:4]) == scores(troupe, first, tokens=TOKENS[:4])


@pytest.mark.parametrize("name", MODELS)
def test_between_the_layouts(troupe, tmp_path, name):
    model = MODELS[name]
    twin = model.save_twin(tmp_path / "twin")
    meta = model.save(tmp_path / "meta", 4)

    exported = reshard(troupe, meta, tmp_path / "exported", 1, "safetensors")
    tensors = load_safetensors(exported)
    tensors.pop("model.rotary_emb.inv_freq", None)
    assert_identical(tensors, model.twin_tensors())
    tables = [logprob_table(folder, TOKENS, torch.float32) for folder in (exported, twin)]
    assert torch.equal(*tables)

    ranks = reshard(troupe, meta, tmp_path / "ranks", 3, "safetensors")
    back = reshard(troupe, ranks, tmp_path / "back", 2, "meta")
    assert_identical(load_shard(back, 1), model.shard(1, 2))
    assert (back / "params.json").read_bytes() == (meta / "params.json").read_bytes()

    imported = reshard(troupe, twin, tmp_path / "imported", 8, "meta")
    expected = model.shard(5, 8)
    expected.pop("rope.freqs", None)
    assert_identical(load_shard(imported, 5), expected)
    (imported / "config.json").unlink()
    assert scores(troupe, imported) == scores(troupe, twin)


def test_a_tied_table_is_doubled_only_for_meta(troupe, tmp_path):
    meta = LLAMA3.save(tmp_path / "meta")
    tensors = LLAMA3.tensors()
    tensors["output.weight"] = tensors["tok_embeddings.weight"]
    torch.save(tensors, meta / shard_name(0))
    exported = reshard(troupe, meta, tmp_path / "exported", 1, "safetensors")
    assert "lm_head.weight" not in load_safetensors(exported)
    assert json.loads((exported / "config.json").read_text())["tie_word_embeddings"]
    assert_identical(
        load_shard(reshard(troupe, exported, tmp_path / "back", 1, "meta"), 0), tensors
    )


@pytest.mark.parametrize(
    ("name", "count"),
    [("llama1", 4), ("llama3-older", 5), ("llama-biases", 2), ("qwen2", 7), ("qwen3-biases", 3)],
)
def test_ranks_and_back(troupe, tmp_path, name, count):
    source = tiny_checkpoint(name)
    whole = load_safetensors(source)
    ranks = reshard(troupe, source, tmp_path / "ranks", count)
    manifest = json.loads((ranks / "manifest.json").read_text())
    for rank, file in enumerate(manifest["files"]):
        expected = {}
        for key, entry in manifest["tensors"].items():
            expected[key] = whole[key]
            if "axis" in entry:
                begin, end = entry["begins"][rank], entry["ends"][rank]
                expected[key] = whole[key].narrow(entry["axis"], begin, end - begin)
        assert_identical(load_file(ranks / file), expected)
    tokens = random_tokens(20)
    assert scores(troupe, ranks, tokens=tokens) == scores(troupe, source, tokens=tokens)

    back = reshard(troupe, ranks, tmp_path / "back", 1)
    assert_identical(load_file(back / "model.safetensors"), whole)
    assert not (back / "manifest.json").exists()
    for file in ("config.json", "generation_config.json"):
        assert (back / file).read_bytes() == (source / file).read_bytes()


def test_manifest_version_1(troupe, tmp_path):
    """This is a stored format. The model has 6 heads of 12 values, and 2 key-value heads."""
    ranks = reshard(troupe, tiny_checkpoint("mistral"), tmp_path / "ranks", 3)
    manifest = json.loads((ranks / "manifest.json").read_text())
    assert (manifest["format"], manifest["version"]) == ("troupe-ranks", 1)
    assert manifest["files"] == [f"rank-0{rank}-of-03.safetensors" for rank in range(3)]
    expected = {
        "input_layernorm": {"shape": [72]},
        "self_attn.k_proj": {
            "shape": [24, 72],
            "axis": 0,
            "begins": [0, 0, 12],
            "ends": [12, 12, 24],
        },
        "self_attn.o_proj": {
            "shape": [72, 72],
            "axis": 1,
            "begins": [0, 24, 36],
            "ends": [24, 36, 72],
        },
    }
    assert {
        key: manifest["tensors"][f"model.layers.0.{key}.weight"] for key in expected
    } == expected


def test_a_real_model_through_metas_layout(troupe, smollm, tmp_path):
    report = troupe.json("reshard", smollm, tmp_path / "a" / "b", "--shards", 3, "--format", "meta")
    assert sorted(report["files"]) == sorted(file.name for file in (tmp_path / "a" / "b").iterdir())
    arguments = ("Why is the sky blue?", "--max-tokens", 4, "--temperature", 0)
    answers = [troupe.json("run", model, *arguments) for model in (smollm, tmp_path / "a" / "b")]
    assert answers[0]["logprobs"] == answers[1]["logprobs"]
    shutil.rmtree(tmp_path / "a")
