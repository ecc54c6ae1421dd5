"""A checkpoint or a prompt that cannot be run gets status 1 and an error that names the cause."""

import json
import os

import pytest
import torch
from cpu_tiers import OTHER_TIERS, on_tier
from safetensors.torch import load_file, save_file
from tiny_models import (
    CONTEXT,
    VOCABULARY,
    edit_json,
    random_tokens,
    tiny_checkpoint,
    tiny_copy,
    token_ids,
)

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
TENSOR = "model.layers.1.mlp.up_proj.weight"
PROMPT = token_ids(random_tokens(5))


@pytest.fixture
def model(tmp_path):
    return tiny_copy("mistral", tmp_path)


@pytest.fixture
def indexed_model(tmp_path):
    return tiny_copy("llama3-older", tmp_path)


@pytest.fixture
def assert_refused(troupe):
    def check(checkpoint, cause: str, arguments=PROMPT, command="score", env=None):
        result = troupe(command, checkpoint, *arguments, env=env, check=False, timeout=60)
        error = result.stderr.decode(errors="replace")
        assert (result.returncode, result.stdout) == (1, b""), error
        # The folder is named after the test, so it could hold the very word that is looked for.
        assert cause in error.replace(str(checkpoint), "")

    return check


def edit_tensors(path, edit):
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    edit(tensors)
    save_file(tensors, path)


def edit_header(path, edit):
    content = path.read_bytes()
    data_start = 8 + int.from_bytes(content[:8], "little")
    entries = json.loads(content[8:data_start])
    edit(entries)
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    path.write_bytes(len(header).to_bytes(8, "little") + header + content[data_start:])


@pytest.mark.parametrize("kept_bytes", [0, 5, 100, 50_000, -1])
def test_truncated_weights(assert_refused, model, kept_bytes):
    os.truncate(model / WEIGHTS, kept_bytes % (model / WEIGHTS).stat().st_size)
    assert_refused(model, WEIGHTS)


def test_truncated_weights_on_nodes(assert_refused, model):
    os.truncate(model / WEIGHTS, 50_000)
    assert_refused(model, WEIGHTS, (*PROMPT, "--nodes", 2), command="run")


@pytest.mark.parametrize(
    "content",
    [b"\xff" * 64, b"\x04\0\0\0\0\0\0\0{{{{", b"\x02\0\0\0\0\0\0\0[]", b"<html>Not found</html>"],
    ids=["huge header", "broken header", "header of another type", "web page"],
)
def test_weights_that_are_no_safetensors(assert_refused, model, content):
    (model / WEIGHTS).write_bytes(content)
    assert_refused(model, WEIGHTS)


@pytest.mark.parametrize(
    "change",
    [
        {"data_offsets": [0, 2]},
        {"data_offsets": [100, 0]},
        {"data_offsets": [2**62, 2**62 + 173 * 72 * 2]},
        {"data_offsets": [0]},
        {"shape": [2**40, 2**40]},
        {"shape": [-173, -72]},
        {"dtype": "F32"},
        {"dtype": "Q9"},
    ],
    ids=str,
)
def test_inconsistent_header_entry(assert_refused, model, change):
    edit_header(model / WEIGHTS, lambda entries: entries[TENSOR].update(change))
    assert_refused(model, TENSOR)


@pytest.mark.parametrize("name", [TENSOR, "model.norm.weight", "lm_head.weight"])
def test_missing_tensor(assert_refused, model, name):
    edit_tensors(model / WEIGHTS, lambda tensors: tensors.pop(name))
    assert_refused(model, name)


@pytest.mark.parametrize(
    "spoil",
    [lambda tensor: tensor[:-1], torch.t, torch.flatten, lambda tensor: tensor.to(torch.int16)],
    ids=["short", "transposed", "flat", "integers"],
)
def test_tensor_of_the_wrong_form(assert_refused, model, spoil):
    edit_tensors(
        model / WEIGHTS,
        lambda tensors: tensors.update({TENSOR: spoil(tensors[TENSOR]).contiguous()}),
    )
    assert_refused(model, TENSOR)


@pytest.mark.parametrize(("file", "cause"), [("config.json",) * 2, (WEIGHTS, "safetensors")])
def test_missing_file(assert_refused, model, file, cause):
    (model / file).unlink()
    assert_refused(model, cause)


@pytest.mark.parametrize("file", ["config.json", "generation_config.json", INDEX])
def test_truncated_json(assert_refused, indexed_model, file):
    os.truncate(indexed_model / file, 30)
    assert_refused(indexed_model, file, (*PROMPT, "--max-tokens", 1), command="run")


def test_missing_shard(assert_refused, indexed_model):
    shard = json.loads((indexed_model / INDEX).read_text())["weight_map"][TENSOR]
    (indexed_model / shard).unlink()
    assert_refused(indexed_model, shard)


def test_shard_without_a_tensor_that_the_index_promises(assert_refused, indexed_model):
    shard = json.loads((indexed_model / INDEX).read_text())["weight_map"][TENSOR]
    edit_tensors(indexed_model / shard, lambda tensors: tensors.pop(TENSOR))
    assert_refused(indexed_model, TENSOR)


BAD_SETTINGS = [
    ({"model_type": "mamba", "architectures": ["MambaForCausalLM"]}, "mamba"),
    ({"hidden_act": "wiggle"}, "wiggle"),
    ({"rope_parameters": {"rope_type": "spiral", "rope_theta": 1e4}}, "spiral"),
    ({"rope_parameters": None, "rope_scaling": {"type": "spiral", "factor": 2}}, "spiral"),
    ({"rope_parameters": {"rope_type": "linear", "rope_theta": 1e4}}, "factor"),
    ({"rope_parameters": {"rope_type": "default", "rope_theta": -1}}, "rope_theta"),
    ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, "quantization_config"),
    ({"hidden_size": None}, "hidden_size"),
    ({"hidden_size": "72"}, "hidden_size"),
    ({"num_attention_heads": 0}, "num_attention_heads"),
    ({"num_key_value_heads": 4}, "num_key_value_heads"),
    ({"num_hidden_layers": -1}, "num_hidden_layers"),
    ({"num_hidden_layers": 10**12}, "num_hidden_layers"),
    ({"sliding_window": -4}, "sliding_window"),
    # These are sound by themselves, and disagree with the weights.
    ({"num_hidden_layers": 4}, "model.layers.3."),
    ({"num_hidden_layers": 2}, "model.layers.2."),
    ({"intermediate_size": 174}, "model.layers.0.mlp."),
    ({"vocab_size": VOCABULARY + 1}, "model.embed_tokens.weight"),
]


@pytest.mark.parametrize(("change", "cause"), BAD_SETTINGS, ids=str)
def test_bad_setting(assert_refused, model, change, cause):
    edit_json(model / "config.json", lambda config: config.update(change))
    assert_refused(model, cause)


def test_unknown_layer_type(assert_refused, tmp_path):
    model = tiny_copy("qwen3", tmp_path)
    edit_json(model / "config.json", lambda config: config.update(layer_types=["recurrent"] * 3))
    assert_refused(model, "recurrent")


@pytest.mark.parametrize("command", ["run", "score"])
@pytest.mark.parametrize(
    ("length", "flags"),
    [(CONTEXT + 1, ()), (65, ("--context", 64)), (65, ("--context", 64, "--nodes", 2))],
    ids=str,
)
def test_prompt_longer_than_the_context(assert_refused, command, length, flags):
    arguments = (*token_ids(random_tokens(length)), *flags)
    assert_refused(tiny_checkpoint("mistral"), "context", arguments, command)


def test_generation_ends_where_the_context_does(troupe):
    arguments = (*token_ids(random_tokens(60)), "--context", 64, "--ignore-eos")
    answer = troupe.json("run", tiny_checkpoint("mistral"), *arguments)
    assert len(answer["prompt_tokens"]) == 60
    assert (len(answer["tokens"]), answer["finish_reason"]) == (4, "length")


def test_token_outside_the_vocabulary(assert_refused):
    assert_refused(tiny_checkpoint("mistral"), str(VOCABULARY), token_ids([1, VOCABULARY, 2]))


def test_text_without_a_tokenizer(assert_refused):
    assert_refused(tiny_checkpoint("mistral"), "tokenizer", ("Hello there",))


@pytest.mark.parametrize("tier", ["abacus", *OTHER_TIERS])
def test_cpu_tier_that_the_machine_lacks(assert_refused, tier):
    assert_refused(tiny_checkpoint("mistral"), tier, env=on_tier(tier))
