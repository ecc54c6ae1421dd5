"""`run` takes its EOS ids and its default sampling from the checkpoint."""

import json

import pytest
from tiny_models import edit_json, random_tokens, tiny_copy, token_ids

LENGTH = 24
GREEDY = ("--temperature", 0)


@pytest.fixture
def model(tmp_path):
    return tiny_copy("mistral", tmp_path)


@pytest.fixture
def generate(troupe, model):
    prompt = token_ids(random_tokens(9))
    return lambda *flags: troupe.json("run", model, *prompt, "--max-tokens", LENGTH, *flags)


@pytest.fixture
def greedy_tokens(generate) -> list[int]:
    return generate(*GREEDY, "--ignore-eos")["tokens"]


def configure(model, **settings):
    (model / "generation_config.json").write_text(json.dumps(settings))


def assert_stopped_at(answer: dict, tokens: list[int], eos: int):
    assert answer["finish_reason"] == "stop"
    assert answer["tokens"] == tokens[: tokens.index(eos) + 1]


@pytest.mark.parametrize("as_list", [False, True])
def test_eos_ids_of_the_generation_config_win(model, generate, greedy_tokens, as_list):
    first, _, _, eos, later, *_ = dict.fromkeys(greedy_tokens)
    edit_json(model / "config.json", lambda config: config.update(eos_token_id=first))
    configure(model, eos_token_id=[later, eos] if as_list else eos)
    assert_stopped_at(generate(*GREEDY), greedy_tokens, eos)


def test_eos_id_of_the_config_serves_without_a_generation_config(model, generate, greedy_tokens):
    (model / "generation_config.json").unlink()
    edit_json(model / "config.json", lambda config: config.update(eos_token_id=greedy_tokens[5]))
    assert_stopped_at(generate(*GREEDY), greedy_tokens, greedy_tokens[5])


def test_ignore_eos_runs_to_the_limit(model, generate, greedy_tokens):
    configure(model, eos_token_id=greedy_tokens[0])
    answer = generate(*GREEDY, "--ignore-eos")
    assert (answer["tokens"], answer["finish_reason"]) == (greedy_tokens, "length")


def test_default_is_greedy_unless_the_checkpoint_samples(model, generate, greedy_tokens):
    configure(model, do_sample=False, temperature=1.5)
    assert generate("--ignore-eos")["tokens"] == greedy_tokens


def test_default_sampling_is_the_checkpoints(model, generate, greedy_tokens):
    seeded = ("--seed", 3, "--ignore-eos")
    by_flags = generate(*seeded, "--temperature", 1.5, "--top-k", 7, "--top-p", 0.9)["tokens"]
    configure(model, do_sample=True, temperature=1.5, top_k=7, top_p=0.9)
    assert generate(*seeded)["tokens"] == by_flags != greedy_tokens
