"""--window: a sequence goes on past the context, attending to its first and its latest tokens."""

import math

import pytest
from long_text import long_text
from reference_model import Reference
from tiny_models import CONTEXT, first_layer_of, random_tokens, tiny_checkpoint, token_ids

PAGE = 64
WINDOW = 256


@pytest.mark.parametrize("name", ["llama-biases", "llama-yarn", "qwen3"])
def test_one_layer_sees_the_kept_tokens_at_their_places_in_the_cache(troupe, tmp_path, name):
    """There a key depends on its own token alone, so a plain model is the reference."""
    folder = first_layer_of(name, tmp_path)
    tokens = random_tokens(2 * CONTEXT + 1)
    scored = troupe.json("score", folder, *token_ids(tokens), "--window", WINDOW)["logprobs"]
    for end in (WINDOW, WINDOW + PAGE, 2 * CONTEXT):
        kept = tokens[:PAGE] + tokens[end - WINDOW + PAGE : end + 1]
        Reference.of(folder, kept).assert_logprobs(scored[end - PAGE : end], WINDOW - PAGE)


def test_chunks_cuts_and_decoding_change_no_bit(troupe):
    model, window = tiny_checkpoint("qwen2-windows"), ("--window", WINDOW)
    prompt = random_tokens(300)
    run = troupe.json("run", model, *token_ids(prompt), *window, "--max-tokens=200", "--ignore-eos")
    for flags in (("--prefill-chunk", 7), ("--nodes", 3)):
        scored = troupe.json("score", model, *token_ids(prompt + run["tokens"]), *window, *flags)
        assert scored["logprobs"][299:] == run["logprobs"]


def test_a_real_model_stays_fluent_past_its_window(troupe, smollm):
    tokens = troupe.json("tokenize", smollm, "-", stdin=long_text().encode())["tokens"][:900]
    full, windowed = (
        troupe.json("score", smollm, *token_ids(tokens), *flags)["logprobs"]
        for flags in ((), ("--window", 512))
    )
    assert windowed[:512] == full[:512]
    assert windowed[512:] != full[512:]
    assert math.fsum(windowed[512:]) > 1.5 * math.fsum(full[512:])


@pytest.mark.parametrize(
    ("size", "status", "words"), [(200, 2, b"multiple of 64"), (8192, 1, b"longer than the model")]
)
def test_a_window_that_cannot_be_is_refused(troupe, size, status, words):
    arguments = (tiny_checkpoint("qwen3"), *token_ids([1]), "--window", size)
    result = troupe("run", *arguments, check=False)
    assert result.returncode == status
    assert words in result.stderr
