"""How tokens become text, reasoning and calls, with a model that says known lines."""

import json

import openai
import pytest
from serving import Server

from .scripted_model import BYTEWISE, CALLS, CONTENT, END, LINES, REASONING, spell

TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
    for name, _ in CALLS
]


@pytest.mark.parametrize("cue", "12")
def test_stop_strings_and_characters_split_anywhere(scripted, cue):
    line = LINES[cue]
    parts = {line[at : at + size] for at in range(len(line)) for size in (1, 2, 3, 5)}
    for part in sorted(parts):
        # The second is only ever begun, so what it holds back must come in the end.
        for stop in (part, part + "?"):
            expected = line.partition(stop)[0]
            whole = scripted.complete(cue, stop=stop, max_tokens=99)
            *chunks, last = scripted.complete(
                cue, stop=[stop], max_tokens=99, stream=True, stream_options={"include_usage": True}
            )
            assert whole.choices[0].text == expected
            assert "".join(chunk.choices[0].text for chunk in chunks) == expected
            assert whole.choices[0].finish_reason == chunks[-1].choices[0].finish_reason == "stop"
            assert whole.usage.completion_tokens == last.usage.completion_tokens


def test_an_answer_may_end_within_a_character(scripted):
    for count in range(1, len(BYTEWISE.encode()) + 1):
        expected = BYTEWISE.encode()[:count].decode(errors="replace")
        (choice,) = scripted.complete("1", max_tokens=count).choices
        assert (choice.text, choice.finish_reason) == (expected, "length")
        chunks = scripted.complete("1", max_tokens=count, stream=True)
        assert "".join(chunk.choices[0].text for chunk in chunks) == expected


def test_guessed_tokens_past_a_stop_string_are_not_counted(scripted):
    accepted = scripted.metric("troupe_accepted_tokens_total")
    prompt = ("1" + BYTEWISE) * 4 + "1"
    for stop in BYTEWISE[1:]:
        answer = scripted.complete(prompt, {"return_token_ids": True}, stop=stop, logprobs=0)
        said = (BYTEWISE.partition(stop)[0] + stop).encode()
        assert answer.choices[0].token_ids == list(said)
        assert answer.usage.completion_tokens == len(answer.choices[0].logprobs.tokens) == len(said)
    assert scripted.metric("troupe_accepted_tokens_total") > accepted


def test_logprobs_spell_parts_of_characters(scripted):
    scores = scripted.complete("é<|im_end|>1", logprobs=0, echo=True, max_tokens=4)
    assert scores.choices[0].text == "é<|im_end|>1aé\ufffd"
    halves = ["bytes:\\xc3", "bytes:\\xa9"]
    logprobs = scores.choices[0].logprobs
    assert logprobs.tokens == [*halves, "<|im_end|>", "1", "a", *halves, "bytes:\\xe2"]
    assert logprobs.text_offset == [0, 0, 1, 11, 12, 13, 13, 14]
    entries = scripted.chat("Hi", logprobs=True).choices[0].logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in entries).decode() == LINES["\n"] + "<|im_end|>"


def calls_of(message):
    return [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or []]


def test_reasoning_content_and_calls_come_apart(scripted):
    whole = scripted.chat("Hi", tools=TOOLS)
    request = {"model": scripted.model, "messages": [{"role": "user", "content": "Hi"}]}
    with scripted.client.chat.completions.stream(**request, tools=TOOLS) as stream:
        kinds = [event.type for event in stream]
        streamed = stream.get_final_completion()
    assert kinds.count("tool_calls.function.arguments.delta") > 2 * len(CALLS)
    for (choice,) in (whole.choices, streamed.choices):
        assert choice.message.reasoning_content == REASONING
        assert choice.message.content == CONTENT
        assert calls_of(choice.message) == CALLS
        assert len({call.id for call in choice.message.tool_calls}) == len(CALLS)
        assert choice.finish_reason == "tool_calls"
    assert 0 < whole.usage.completion_tokens_details.reasoning_tokens < 8


def test_which_calls_may_come(scripted):
    def choice(**options):
        return scripted.chat("Hi", tools=TOOLS, **options).choices[0]

    assert calls_of(choice(parallel_tool_calls=False).message) == CALLS[:1]
    assert (choice(tool_choice="none").finish_reason, choice(max_tokens=16).finish_reason) == (
        "stop",
        "length",
    )
    only = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": TOOLS[:1]}}
    message = choice(tool_choice=only, temperature=0, max_tokens=60).message
    assert {call.function.name for call in message.tool_calls} == {"weather"}


def test_a_function_without_parameters_gets_no_arguments(scripted):
    tool = {"type": "function", "function": {"name": "weather", "strict": True}}
    # Where the model may not say its line, it closes the object.
    options = {"logit_bias": {str(ord("}")): 2, str(ord("{")): 2}, "temperature": 0}
    message = scripted.chat("Hi", tools=[tool], max_tokens=60, **options).choices[0].message
    assert calls_of(message)[0] == ("weather", {})


def test_thinking_can_be_turned_off(scripted):
    for extra in (
        {"reasoning_effort": "none"},
        {"chat_template_kwargs": {"enable_thinking": False}},
    ):
        message = scripted.chat("Hi", extra).choices[0].message
        assert (message.content, message.model_extra) == (LINES["\t"], {})


def test_messages_reach_the_template_as_it_expects_them(scripted):
    parts = [{"type": "text", "text": "Two"}, {"type": "text", "text": "parts"}]
    messages = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": parts}]
    reply = scripted.chat(messages, tools=TOOLS).choices[0].message
    messages += [reply, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "-3"}]
    answer = scripted.chat(messages, {"return_token_ids": True}, tools=TOOLS, max_tokens=1)
    prompt = spell(answer.choices[0].prompt_token_ids)
    for expected in (
        json.dumps(TOOLS[1]),
        "system\nBe brief.",
        "user\nTwo\nparts",
        f"<think>{REASONING}</think>{CONTENT}",
        '{"name": "weather", "arguments": {"city": "Tromsø"}}',
        "tool\n-3",
    ):
        assert expected in prompt


def test_a_model_without_a_tokenizer_takes_and_gives_ids(troupe, scripted_model, tmp_path):
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(scripted_model / name)
    with Server(troupe, tmp_path, "--threads", 1) as server:
        assert server.complete([ord("1")]).choices[0].token_ids == [*BYTEWISE.encode(), END]
        with pytest.raises(openai.BadRequestError, match="no tokenizer"):
            server.complete("1")
        with pytest.raises(openai.BadRequestError, match="chat template"):
            server.chat("Hi")
