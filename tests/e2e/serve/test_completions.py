"""The OpenAI package against a real model."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openai
import pydantic
import pytest
from tokenizers import Tokenizer

QUESTION = "What is the capital of France?"
GREEDY = {"temperature": 0, "max_tokens": 12}
IDS = {"return_token_ids": True}


@pytest.fixture(scope="module")
def tokenizer(smollm):
    return Tokenizer.from_file(str(smollm / "tokenizer.json"))


def test_a_chat_gives_what_run_gives(real, troupe, smollm):
    expected = troupe.json("run", smollm, QUESTION, "--temperature", 0, "--max-tokens", 30)
    answer = real.chat(QUESTION, IDS, temperature=0, max_completion_tokens=30, logprobs=True)
    (choice,) = answer.choices
    assert "Paris" in choice.message.content
    assert (choice.message.content, choice.finish_reason) == (expected["text"], "stop")
    assert choice.prompt_token_ids == expected["prompt_tokens"]
    assert choice.token_ids == expected["tokens"]
    assert [entry.logprob for entry in choice.logprobs.content] == expected["logprobs"]
    assert answer.usage.prompt_tokens == len(expected["prompt_tokens"])
    assert answer.usage.completion_tokens == len(expected["tokens"])
    assert answer.usage.total_tokens == len(expected["prompt_tokens"] + expected["tokens"])


def test_streamed_choices_equal_unstreamed_ones(real):
    options = {"n": 3, "seed": 5, "max_tokens": 10, "logprobs": True, "top_logprobs": 2}
    whole = real.chat("Tell a story.", **options)
    chunks = list(
        real.chat("Tell a story.", **options, stream=True, stream_options={"include_usage": True})
    )
    assert len({chunk.id for chunk in chunks}) == 1
    assert [chunk.usage for chunk in chunks[:-1]] == [None] * (len(chunks) - 1)
    assert chunks[-1].choices == []
    assert chunks[-1].usage.total_tokens == whole.usage.total_tokens
    for choice in whole.choices:
        own = [part for chunk in chunks for part in chunk.choices if part.index == choice.index]
        assert own[0].delta.role == "assistant"
        assert "".join(part.delta.content or "" for part in own) == choice.message.content
        assert [part.finish_reason for part in own if part.finish_reason] == [choice.finish_reason]
        entries = [entry for part in own if part.logprobs for entry in part.logprobs.content]
        assert entries == choice.logprobs.content


def test_seeds_repeat_and_choices_differ(real):
    def texts(**options):
        answer = real.complete("Once upon a time", max_tokens=10, **options)
        return [choice.text for choice in answer.choices]

    first = texts(seed=1, n=3)
    assert texts(seed=1) == first[:1]
    assert len({*first, *texts(seed=2, n=2), *texts(seed=-1)}) == 6
    assert texts(n=2) != texts(n=2)


def test_a_batch_of_texts_or_ids_equals_its_prompts_alone(real, tokenizer):
    prompts = ["The sky is", "def add(a, b):"]
    options = {"n": 2, "seed": 3, "max_tokens": 5}
    alone = [choice.text for each in prompts for choice in real.complete(each, **options).choices]
    ids = [tokenizer.encode(each).ids for each in prompts]
    for batch in (prompts, ids):
        answer = real.complete(batch, **options)
        assert [(choice.index, choice.text) for choice in answer.choices] == list(enumerate(alone))
        assert answer.usage.prompt_tokens == sum(map(len, ids))


def test_echoed_logprobs_are_those_of_transformers(real, smollm, tokenizer):
    from reference_model import Reference

    prompt = "The café by the harbour opens at seven, and the ferry to Oslo leaves at nine. Then"
    (choice,) = real.complete(prompt, IDS, echo=True, logprobs=3, **GREEDY).choices
    tokens, scores = choice.prompt_token_ids + choice.token_ids, choice.logprobs
    assert choice.text == tokenizer.decode(tokens) == "".join(scores.tokens)
    assert scores.text_offset == [len("".join(scores.tokens[:n])) for n in range(len(tokens))]
    assert (scores.token_logprobs[0], scores.top_logprobs[0]) == (None, None)
    Reference.of(smollm, tokens).assert_logprobs(scores.token_logprobs[1:])
    for index in range(1, len(tokens)):
        top = scores.top_logprobs[index]
        assert top[scores.tokens[index]] == scores.token_logprobs[index]
        assert len(top) == 3 + (scores.token_logprobs[index] < sorted(top.values())[-3])

    # As lm-eval asks. The prompt is in the cache by now, which must not cost it its scores.
    only = real.complete([tokens, tokens[:1]], echo=True, logprobs=1, max_tokens=0)
    assert only.choices[0].logprobs.token_logprobs == scores.token_logprobs
    assert only.choices[1].logprobs.token_logprobs == [None]
    assert only.usage.completion_tokens == 0


def test_the_next_turn_finds_the_last_in_the_cache(real):
    turns = [{"role": "user", "content": "Count with me: " + "one, two, three, " * 12}]
    first = real.chat(turns, **GREEDY)
    turns += [first.choices[0].message, {"role": "user", "content": "Go on."}]
    usage = real.chat(turns, **GREEDY).usage
    assert first.usage.prompt_tokens_details.cached_tokens < 64
    assert 64 <= usage.prompt_tokens_details.cached_tokens < usage.prompt_tokens


def test_each_sampling_parameter_has_its_effect(real, tokenizer):
    def answer(prompt="The capital of France is", extra=None, **options):
        return real.complete(prompt, IDS | (extra or {}), **GREEDY | options).choices[0]

    plain = answer()
    assert plain.text.startswith(" Paris")
    paris = plain.token_ids[0]
    for narrow in ({"top_k": 1}, {"top_p": 0}, {"min_p": 1}):
        assert answer(extra=narrow, temperature=2).text == plain.text
    assert paris not in answer(logit_bias={str(paris): -100}).token_ids
    assert answer(logit_bias={"1000": 100}, max_tokens=3).token_ids == [1000] * 3
    assert " Paris" not in answer(extra={"bad_words": ["Paris"]}).text
    assert answer(extra={"stop_token_ids": [paris]}).token_ids == [paris]

    end = tokenizer.token_to_id("<|im_end|>")
    eager = {"logit_bias": {str(end): 100}, "max_tokens": 6}
    assert answer(extra={"min_tokens": 3}, **eager).token_ids.index(end) == 3
    assert answer(extra={"ignore_eos": True}, **eager).token_ids == [end] * 6

    rut = "red red red red red red"
    assert answer(rut).text == " red" * 12
    for extra in ({"no_repeat_ngram_size": 2}, {"repetition_penalty": 5}):
        assert not answer(rut, extra).text.startswith(" red")
    # These two count only the answer's tokens.
    for penalty in ("frequency_penalty", "presence_penalty"):
        assert answer(rut, {penalty: 2}).text.startswith(" red")
        assert answer(extra={penalty: -2}).text != plain.text
    assert answer(rut, frequency_penalty=2).text != " red" * 12


class City(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=12)
    is_capital: bool


def test_response_formats(real, tokenizer):
    parsed = real.client.chat.completions.parse(
        model=real.model,
        messages=[{"role": "user", "content": "Describe Paris in JSON."}],
        response_format=City,
        temperature=0,
    )
    assert isinstance(parsed.choices[0].message.parsed, City)
    braces = {str(tokenizer.token_to_id("{")): 100, str(tokenizer.token_to_id("}")): 70}
    for kind, expected in (("text", "{{{{"), ("json_object", "{}")):
        answer = real.chat("Hi", response_format={"type": kind}, logit_bias=braces, max_tokens=4)
        assert answer.choices[0].message.content == expected


def test_a_required_call_keeps_to_its_schema(real, real_with_tools):
    tool = openai.pydantic_function_tool(City)
    for tool_choice in ("required", {"type": "function", "function": {"name": "City"}}):
        (choice,) = real_with_tools.chat(
            "Look up Paris.",
            tools=[tool],
            tool_choice=tool_choice,
            parallel_tool_calls=False,
            reasoning_effort="none",
            temperature=0,
        ).choices
        (call,) = choice.message.tool_calls
        assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
        assert call.function.name == "City"
        jsonschema.validate(json.loads(call.function.arguments), tool["function"]["parameters"])
    with pytest.raises(openai.BadRequestError, match="chat template ignores tools"):
        real.chat("Look up Paris.", tools=[tool])


def test_the_context_ends_an_answer_and_refuses_a_prompt(real):
    answer = real.complete([100] * 509, {"ignore_eos": True}, max_tokens=50)
    assert (answer.choices[0].finish_reason, answer.usage.total_tokens) == ("length", 512)
    for prompt, size in (([100] * 512, "512 tokens"), ("a" * 100_000, "100000 bytes")):
        with pytest.raises(openai.BadRequestError, match=f"prompt has {size}") as refusal:
            real.complete(prompt)
        assert refusal.value.code == "context_length_exceeded"


def mixed_request(index, tokenizer):
    """Prompts end just short of a page's end, so that answers need pages that may be gone."""
    draw = random.Random(index)
    opening = tokenizer.encode(f"Log {index % 3}. " + "The tide rose and the tide fell. " * 20).ids
    prompt = opening[: draw.choice([56, 56, 120])] + draw.choices(range(1000, 3000), k=4)
    extra = draw.choice(
        [
            {},
            {"top_k": 20, "min_p": 0.02},
            {"repetition_penalty": 1.3, "top_p": 0.9},
            {"no_repeat_ngram_size": 2, "bad_words": ["tide"]},
            {"frequency_penalty": 1, "logit_bias": {"30": 3}},
            {"stop": ["the", "."]},
            {"response_format": {"type": "json_object"}},
            {"n": 2},
        ]
    )
    options = {"temperature": draw.choice([0, 0.8]), "max_tokens": draw.randrange(6, 12)}
    return {"prompt": prompt, "extra": extra | IDS, "seed": index, "logprobs": 2} | options


def trace(server, request, abandons=False):
    """Each choice's tokens with their scores, and its text."""
    scored, texts = {}, {}
    with server.complete(**request, stream=True) as stream:
        for (part,) in (chunk.choices for chunk in stream):
            texts[part.index] = texts.get(part.index, "") + part.text
            if part.logprobs:
                scores = (part.logprobs.token_logprobs, part.logprobs.top_logprobs)
                scored.setdefault(part.index, []).extend(zip(part.token_ids, *scores, strict=True))
                if abandons:
                    break
    return scored, texts


def test_64_requests_together_give_what_each_gives_alone(real, tokenizer):
    requests = [mixed_request(index, tokenizer) for index in range(64)]
    counters = ("troupe_preemptions_total", "troupe_cached_tokens_total")
    before = [real.metric(name) for name in counters]
    with ThreadPoolExecutor(72) as pool:
        kept, abandoned = [], {}
        for index, request in enumerate(requests):
            kept.append(pool.submit(trace, real, request))
            if index % 8 == 0:
                abandoned[index] = pool.submit(trace, real, request | {"max_tokens": 300}, True)
    real.await_status(running=0, waiting=0, kv_pages_used=0)
    assert all(real.metric(name) > count for name, count in zip(counters, before, strict=True))
    assert " 499 " in real.log()

    alone = [trace(real, request) for request in requests]
    assert [future.result() for future in kept] == alone
    for index, future in abandoned.items():
        for choice, scored in future.result()[0].items():
            assert scored[0] == alone[index][0][choice][0]
