"""Troupe against `transformers` in FP32. Run with -s to see the measured errors."""

import functools
import math

import pytest
import torch
import transformers
from cpu_tiers import TIERS, on_tier
from long_text import long_text
from reference_model import Reference, logprob_table
from safetensors.torch import load_file, save_file
from tiny_models import TINY_MODELS, random_tokens, tiny_checkpoint, tiny_copy, token_ids

TOP = 5
FAR = 2000


@functools.cache
def tiny_reference(name: str, length: int) -> Reference:
    return Reference.of(tiny_checkpoint(name), random_tokens(length))


@pytest.fixture(scope="module")
def smollm_tokenizer(smollm):
    return transformers.AutoTokenizer.from_pretrained(smollm)


@pytest.fixture(scope="module")
def smollm_reference(smollm, smollm_tokenizer) -> Reference:
    return Reference.of(smollm, smollm_tokenizer.encode(long_text()))


def assert_scores(reference: Reference, scores: dict, start: int = 0, stop: int | None = None):
    assert len(scores["logprobs"]) == len(scores["top_logprobs"]) == len(scores["tokens"]) - 1
    reference.assert_logprobs(scores["logprobs"][start:stop], start)
    reference.assert_top_logprobs(scores["top_logprobs"][start:stop], TOP, start)


def assert_greedy(checkpoint, answer: dict):
    # The reference reads Troupe's tokens, so that one near tie does not spoil all that follow.
    reference = Reference.of(checkpoint, answer["prompt_tokens"] + answer["tokens"])
    first_row = len(answer["prompt_tokens"]) - 1
    reference.assert_top_logprobs(answer["top_logprobs"], TOP, first_row)
    chosen = [list(pair) for pair in zip(answer["tokens"], answer["logprobs"], strict=True)]
    assert chosen == [row[0] for row in answer["top_logprobs"]]


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("name", TINY_MODELS)
def test_tiny_model_scores(troupe, name, tier):
    reference = tiny_reference(name, 203)
    arguments = (tiny_checkpoint(name), *token_ids(reference.tokens), "--top-logprobs", TOP)
    scores = troupe.json("score", *arguments, env=on_tier(tier))
    assert scores["tokens"] == reference.tokens
    assert_scores(reference, scores)


@pytest.mark.parametrize("name", TINY_MODELS)
def test_tiny_model_scores_far_into_the_context(troupe, name):
    reference = tiny_reference(name, FAR + 203)
    arguments = (tiny_checkpoint(name), *token_ids(reference.tokens), "--top-logprobs", TOP)
    assert_scores(reference, troupe.json("score", *arguments), start=FAR)


@pytest.mark.parametrize("name", TINY_MODELS)
def test_tiny_model_greedy_tokens(troupe, name):
    prompt = random_tokens(13)
    flags = ("--temperature", 0, "--max-tokens", 60, "--ignore-eos", "--top-logprobs", TOP)
    answer = troupe.json("run", tiny_checkpoint(name), *token_ids(prompt), *flags)
    assert answer["prompt_tokens"] == prompt
    assert (len(answer["tokens"]), answer["finish_reason"]) == (60, "length")
    assert_greedy(tiny_checkpoint(name), answer)


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("name", ["llama1", "qwen2-yarn"], ids=["F16", "F32"])
def test_wider_weights_are_not_rounded_to_bf16(troupe, tmp_path, name, tier):
    reference = tiny_reference(name, 203)
    rounded = tiny_copy(name, tmp_path)
    weights = load_file(tiny_checkpoint(name) / "model.safetensors")
    save_file(
        {key: value.bfloat16().to(value.dtype) for key, value in weights.items()},
        rounded / "model.safetensors",
    )
    arguments = (tiny_checkpoint(name), *token_ids(reference.tokens))
    logprobs = torch.tensor(troupe.json("score", *arguments, env=on_tier(tier))["logprobs"])

    def distance_to(table: torch.Tensor) -> float:
        return (table[range(len(table)), reference.tokens[1:]] - logprobs).abs().mean().item()

    rounded_table = logprob_table(rounded, reference.tokens, torch.float32)
    assert distance_to(reference.fp32) < distance_to(rounded_table)


def test_smollm_scores_a_long_text(troupe, smollm, smollm_reference):
    scores = troupe.json("score", smollm, "-", "--top-logprobs", TOP, stdin=long_text().encode())
    assert scores["tokens"] == smollm_reference.tokens
    assert len(scores["tokens"]) > FAR + 150
    assert_scores(smollm_reference, scores, stop=300)
    assert_scores(smollm_reference, scores, start=300, stop=FAR)
    assert_scores(smollm_reference, scores, start=FAR)
    mean = math.fsum(scores["logprobs"]) / len(scores["logprobs"])
    assert scores["perplexity"] == pytest.approx(math.exp(-mean), rel=1e-5)


@pytest.mark.parametrize("tier", TIERS)
def test_smollm_scores_on_every_tier(troupe, smollm, smollm_reference, tier):
    arguments = (smollm, *token_ids(smollm_reference.tokens[:101]), "--top-logprobs", TOP)
    assert_scores(smollm_reference, troupe.json("score", *arguments, env=on_tier(tier)))


def test_smollm_greedy_chat_answer(troupe, smollm, smollm_tokenizer):
    question = "Why do ships float?"
    flags = ("--temperature", 0, "--max-tokens", 48, "--top-logprobs", TOP, "--nodes", 2)
    answer = troupe.json("run", smollm, question, *flags)
    assert answer["prompt_tokens"] == smollm_tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, return_dict=False
    )
    assert answer["text"] == smollm_tokenizer.decode(answer["tokens"], skip_special_tokens=True)
    assert_greedy(smollm, answer)
