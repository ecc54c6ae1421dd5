"""Guessing tokens changes no bit of an answer."""

import re

import pytest
from tiny_models import (
    edit_weights,
    first_layer_of,
    random_tokens,
    tiny_checkpoint,
    tiny_copy,
    token_ids,
)

REPEAT = "The old ferry leaves the harbour at seven.\n" * 6
SAMPLED = ("--temperature", 0.6, "--top-p", 0.9, "--repetition-penalty", 1.05, "--seed", 3)


def generated(answer: dict) -> tuple:
    return answer["tokens"], answer["logprobs"], answer["top_logprobs"], answer["text"]


def assert_same_in_fewer_steps(guessed: dict, plain: dict) -> None:
    assert generated(guessed) == generated(plain)
    assert plain["steps"] == len(plain["tokens"])
    assert guessed["steps"] < 0.9 * plain["steps"]


@pytest.mark.parametrize("sampling", [("--temperature", 0), SAMPLED], ids=["greedy", "sampled"])
def test_lookup_gives_the_plain_answer(troupe, smollm, sampling):
    arguments = (REPEAT, "--raw", "--max-tokens", 40, "--top-logprobs", 2, "--threads=1", *sampling)
    assert_same_in_fewer_steps(
        troupe.json("run", smollm, *arguments, "--nodes", 2),
        troupe.json("run", smollm, *arguments, "--no-lookup"),
    )


@pytest.mark.parametrize("flags", [("--temperature", 0), (*SAMPLED, "--nodes=2", "--window=192")])
def test_a_draft_gives_the_plain_answer(troupe, tmp_path, flags):
    # Its later layers matter little, so its first alone is often right.
    model = tiny_copy("qwen3", tmp_path / "model")
    is_faint = re.compile(r"layers\.[12]\..*(o|down)_proj").search
    edit_weights(
        model, lambda weights: {k: v / 8 if is_faint(k) else v for k, v in weights.items()}
    )
    arguments = (*token_ids(random_tokens(100)), "--max-tokens", 150, "--ignore-eos", "--no-lookup")
    draft = ("--draft", first_layer_of("qwen3", tmp_path / "draft"))
    assert_same_in_fewer_steps(
        troupe.json("run", model, *arguments, *flags, *draft),
        troupe.json("run", model, *arguments, *flags),
    )


def test_a_stop_string_ends_the_answer_within_accepted_guesses(troupe, smollm):
    arguments = ("one two three four five six, " * 4 + "one", "--raw", "--temperature", 0)
    arguments += ("--stop", "five", "--max-tokens", 20, "--threads", 1)
    guessed = troupe.json("run", smollm, *arguments)
    assert guessed["text"] == " two three four "
    assert generated(guessed) == generated(troupe.json("run", smollm, *arguments, "--no-lookup"))


def test_a_draft_of_another_vocabulary_is_refused(troupe, smollm):
    result = troupe("run", smollm, "Hi", "--draft", tiny_checkpoint("qwen3"), check=False)
    assert result.returncode == 1
    assert b"same tokenizer" in result.stderr
