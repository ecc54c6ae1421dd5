"""A draft model, a streaming window and an FP8 cache, behind the API."""

import pytest
from serving import Server

from .conftest import TWO_NODES
from .scripted_model import ENDLESS, PIECEWISE, write_scripted_model


@pytest.fixture(scope="module")
def costly_model(tmp_path_factory):
    """It says what the scripted model does, which makes that a good draft."""
    return write_scripted_model(tmp_path_factory.mktemp("costly"), ballast=2048)


def test_a_draft_saves_steps(troupe, costly_model, scripted_model):
    flags = ("--draft", scripted_model, "--no-lookup")
    with Server(troupe, costly_model, *TWO_NODES, *flags) as server:
        for n in (1, 4):
            steps = server.status()["steps"]
            choices = server.complete(ENDLESS, n=n, max_tokens=100).choices
            assert [choice.text for choice in choices] == [ENDLESS * 100] * n
            assert server.status()["steps"] - steps < 80
        chunks = server.complete("2", stop="Ж", stream=True)
        assert "".join(chunk.choices[0].text for chunk in chunks) == PIECEWISE.partition("Ж")[0]
        with server.complete(ENDLESS, n=3, max_tokens=16000, stream=True) as abandoned:
            next(abandoned)
        server.await_status(running=0, waiting=0, kv_pages_used=0)


def test_a_window_in_fp8_gives_what_run_gives(troupe, smollm):
    """The two choices pass the window, and do not fit in the cache together."""
    flags = ("--window", 192, "--kv-type", "fp8")
    prompt = "The tide rose and the tide fell. " * 23
    greedy = ("--raw", "--temperature", 0, "--max-tokens", 12)
    expected = troupe.json("run", smollm, prompt, *flags, *greedy)
    assert len(expected["prompt_tokens"]) < 192 < len(expected["prompt_tokens"]) + 11
    with Server(troupe, smollm, *TWO_NODES, *flags, "--kv-tokens", 192) as server:
        answer = server.complete(prompt, n=2, temperature=0, max_tokens=12, logprobs=0)
    for choice in answer.choices:
        assert choice.text == expected["text"]
        assert choice.logprobs.token_logprobs == expected["logprobs"]


def test_a_window_takes_any_length_but_not_any_number_of_copies(start):
    with start("--window", 192) as server:
        answer = server.complete(ENDLESS * 500, max_tokens=500)
        assert (answer.choices[0].text, answer.usage.total_tokens) == (ENDLESS * 500, 1000)
        response = server.fetch("/v1/completions", {"prompt": [1] * 140_000, "n": 128})
        assert (response.status, b"fewer choices" in response.body) == (400, True)
