"""`--kv-type fp8` against PyTorch's float8_e4m3fn. Run with -s to see the measured errors."""

import functools
from pathlib import Path

import pytest
import torch
import transformers
from cpu_tiers import TIERS, on_tier
from reference_model import logprob_table
from tiny_models import random_tokens, tiny_checkpoint, token_ids

FP8 = ("--kv-type", "fp8")
LARGEST = 448
TOKENS = random_tokens(203)


def rounded(values: torch.Tensor) -> torch.Tensor:
    # Past the largest value PyTorch may give NaN, where a cache must saturate.
    return values.clamp(-LARGEST, LARGEST).to(torch.float8_e4m3fn).to(values.dtype)


def hard_values() -> torch.Tensor:
    """Every value, every tie and the floats beside it, and some out of range, with both signs."""
    exact = torch.arange(127, dtype=torch.uint8).view(torch.float8_e4m3fn).float()
    ties = (exact[:-1] + exact[1:]) / 2
    outside = torch.tensor([1e-30, 1e-4, 449, 464, 465, 480, 7e4, 1e30])
    sizes = torch.cat([exact, ties, ties.nextafter(exact[:-1]), ties.nextafter(exact[1:]), outside])
    return torch.cat([sizes, -sizes])


def save_model_that_caches(values: torch.Tensor, folder: Path) -> Path:
    """Its one layer caches `values`, a version of hard_values(), and each moves the logits."""
    heads = -(-len(values) // 64)
    config = transformers.LlamaConfig(
        vocab_size=64,
        hidden_size=64 * heads,
        num_attention_heads=heads,
        intermediate_size=8,
        num_hidden_layers=1,
        attention_bias=True,
    )
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config).requires_grad_(False)
    attention = model.model.layers[0].self_attn
    attention.v_proj.weight.zero_()
    attention.v_proj.bias[: len(values)] = values
    attention.o_proj.weight.zero_()
    sizes = rounded(hard_values()).abs().clamp(min=2**-9)
    attention.o_proj.weight.diagonal()[: len(values)] = 1 / sizes
    model.save_pretrained(folder)
    return folder


def test_values_are_rounded_as_by_pytorch(troupe, tmp_path):
    raw = save_model_that_caches(hard_values(), tmp_path / "raw")
    ready = save_model_that_caches(rounded(hard_values()), tmp_path / "ready")
    one_off = rounded(hard_values())
    one_off[1] *= 2
    wrong = save_model_that_caches(one_off, tmp_path / "wrong")

    def logprobs(checkpoint: Path, tier: str, *flags):
        arguments = (checkpoint, *token_ids([1, 2]), "--top-logprobs", 20, *flags)
        return troupe.json("score", *arguments, env=on_tier(tier))["top_logprobs"]

    for tier in TIERS:
        assert logprobs(raw, tier, *FP8) == logprobs(ready, tier)
    assert logprobs(raw, TIERS[0], *FP8) != logprobs(wrong, TIERS[0])


class RoundingCache(transformers.DynamicCache):
    def update(self, keys, values, *args, **kwargs):
        return super().update(rounded(keys), rounded(values), *args, **kwargs)


@functools.cache
def references(name: str) -> tuple[torch.Tensor, torch.Tensor]:
    """The log-probabilities of TOKENS in FP32, with a rounded cache and with an exact one."""
    checkpoint = tiny_checkpoint(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    with torch.inference_mode():
        logits = model(torch.tensor([TOKENS[:-1]]), cache=RoundingCache()).logits[0]
    own = (range(len(logits)), TOKENS[1:])
    return logits.log_softmax(-1)[own], logprob_table(checkpoint, TOKENS, torch.float32)[own]


# Activations that are rounded to BF16 would fall on the other side of too many ties.
@pytest.mark.parametrize("tier", [tier for tier in TIERS if "bf16" not in tier])
@pytest.mark.parametrize("name", ["llama3", "llama1", "qwen2-yarn", "qwen3-biases"])
def test_scores_match_transformers_with_a_rounded_cache(troupe, name, tier):
    arguments = (tiny_checkpoint(name), *token_ids(TOKENS), *FP8)
    logprobs = torch.tensor(troupe.json("score", *arguments, env=on_tier(tier))["logprobs"])
    with_rounding, without = references(name)
    error = (logprobs - with_rounding).abs().mean()
    effect = (without - with_rounding).abs().mean()
    print(f"mean error {error:.2g}, where rounding moves scores by {effect:.2g}")
    assert error < 0.1 * effect


@pytest.mark.parametrize(
    "division", ["--prefill-chunk 1", "--threads 3", "--nodes 3 --threads 2 --prefill-chunk 33"]
)
def test_prefill_repeats_decode_however_divided(troupe, division):
    checkpoint = tiny_checkpoint("qwen2-windows")
    flags = ("--temperature", 1, "--seed", 1, "--max-tokens", 140, "--ignore-eos", "--threads", 1)
    answer = troupe.json("run", checkpoint, *token_ids(TOKENS[:5]), *FP8, *flags)
    tokens = token_ids(answer["prompt_tokens"] + answer["tokens"])
    scores = troupe.json("score", checkpoint, *tokens, *FP8, *division.split())
    assert len(answer["logprobs"]) == 140
    assert scores["logprobs"][4:] == answer["logprobs"]


def test_the_cache_takes_half_the_memory(troupe):
    def kv_bytes(*flags) -> int:
        arguments = (tiny_checkpoint("llama3"), *token_ids(TOKENS[:5]), "--max-tokens", 1, *flags)
        return sum(shard["kv_bytes"] for shard in troupe.json("run", *arguments)["shards"])

    assert 0 < 2 * kv_bytes(*FP8) == kv_bytes()
