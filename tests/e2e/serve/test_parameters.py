"""What a request may hold, and how the rest is refused."""

import json
import random

import openai
import pytest
from openai.types import completion_create_params
from openai.types.chat import completion_create_params as chat_params

from .scripted_model import BYTEWISE

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
BASES = {CHAT: {"messages": [{"role": "user", "content": "Hi"}]}, TEXT: {"prompt": "1"}}
TOOL = {"type": "function", "function": {"name": "f"}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}
BAD_SCHEMA = {"type": "json_schema", "json_schema": {"name": "s", "schema": {"type": "colour"}}}

REFUSED = [
    (CHAT, {"messages": None}, "messages"),
    (CHAT, {"messages": []}, "messages"),
    (CHAT, {"messages": "Hi"}, "messages"),
    (CHAT, {"messages": [None]}, "messages[0]"),
    (CHAT, {"messages": [{"role": "king", "content": "Hi"}]}, "messages[0].role"),
    (CHAT, {"messages": [{"role": "user", "content": 7}]}, "messages[0].content"),
    (CHAT, {"messages": [{"role": "user", "content": [IMAGE]}]}, "messages[0].content[0].type"),
    (CHAT, {"max_tokens": 0}, "max_tokens"),
    (CHAT, {"max_completion_tokens": 1.5}, "max_completion_tokens"),
    (CHAT, {"top_logprobs": 2}, "top_logprobs"),
    (CHAT, {"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
    (CHAT, {"audio": {"voice": "alloy"}}, "audio"),
    (CHAT, {"modalities": ["audio"]}, "modalities"),
    (CHAT, {"store": True}, "store"),
    (CHAT, {"functions": [{"name": "f"}]}, "functions"),
    (CHAT, {"tools": [{"type": "custom"}]}, "tools[0].type"),
    (CHAT, {"tools": [TOOL, TOOL]}, "tools[1].function.name"),
    (CHAT, {"tool_choice": "required"}, "tool_choice"),
    (CHAT, {"tool_choice": TOOL}, "tool_choice.function.name"),
    (CHAT, {"response_format": {"type": "yaml"}}, "response_format.type"),
    (CHAT, {"response_format": BAD_SCHEMA}, "response_format"),
    (CHAT, {"response_format": {"type": "json_object"}, "ignore_eos": True}, "ignore_eos"),
    (CHAT, {"chat_template_kwargs": dict.fromkeys(range(257), 1)}, "chat_template_kwargs"),
    (TEXT, {"prompt": ""}, "prompt"),
    (TEXT, {"prompt": [1, 320]}, "prompt"),
    (TEXT, {"prompt": [[1], [-1]]}, "prompt[1]"),
    (TEXT, {"prompt": ["1"] * 9, "n": 128}, "prompt"),
    (TEXT, {"temperature": "0"}, "temperature"),
    (TEXT, {"temperature": -1}, "temperature"),
    (TEXT, {"top_p": 1.5}, "top_p"),
    (TEXT, {"n": 0}, "n"),
    (TEXT, {"seed": 2**70}, "seed"),
    (TEXT, {"stream": 1}, "stream"),
    (TEXT, {"stream_options": {"colour": 1}}, "stream_options.colour"),
    (TEXT, {"stop": ["a", ""]}, "stop[1]"),
    (TEXT, {"logit_bias": {"a": 1}}, "logit_bias"),
    (TEXT, {"logit_bias": {"1": 101}}, "logit_bias"),
    (TEXT, {"min_tokens": 17}, "min_tokens"),
    (TEXT, {"suffix": "end"}, "suffix"),
    (TEXT, {"best_of": 2}, "best_of"),
    (TEXT, {"mirostat": 2}, "mirostat"),
]


@pytest.mark.parametrize(("path", "change", "parameter"), REFUSED)
def test_a_refusal_names_its_parameter(scripted, path, change, parameter):
    response = scripted.fetch(path, BASES[path] | change)
    error = json.loads(response.body)["error"]
    assert (response.status, error["type"]) == (400, "invalid_request_error")
    assert error["param"] == parameter
    assert parameter in error["message"]


def test_a_bias_for_every_token_is_refused(real):
    with pytest.raises(openai.BadRequestError, match="logit_bias has more than 32768 keys"):
        real.complete("Hi", {"logit_bias": dict.fromkeys(map(str, range(49152)), 1)})


def names_of(path):
    module = chat_params if path == CHAT else completion_create_params
    return sorted(module.CompletionCreateParamsStreaming.__annotations__)


@pytest.mark.parametrize("path", BASES)
def test_every_parameter_of_the_package_is_known_and_may_be_null(scripted, path):
    assert scripted.fetch(path, dict.fromkeys(names_of(path)) | BASES[path]).status == 200
    for name in names_of(path):
        error = json.loads(scripted.fetch(path, BASES[path] | {name: [[[]]]}).body)["error"]
        assert error["param"].startswith(name)
        assert error["code"] != "unknown_parameter"


def test_harmless_parameters_pass(scripted):
    harmless = {"user": "u", "metadata": {"a": "b"}, "store": False, "service_tier": "auto"}
    harmless |= {"modalities": ["text"], "tools": [], "tool_choice": "auto", "stop": [], "n": 1.0}
    assert scripted.chat("Hi", harmless | {"top_k": -1}).choices[0].finish_reason == "stop"
    assert scripted.complete("1", best_of=1, suffix="").choices[0].text == BYTEWISE


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (b"", "JSON"),
        (b'{"prompt": "1"', "JSON"),
        (b'{"prompt": "\xff"}', "UTF-8"),
        (b'{"prompt": "\\ud800"}', "surrogate"),
        (b'{"prompt": "1", "n": 1e999}', "overflow"),
        (b"[]", "object"),
        (b"[" * 1_000_000, "nests deeper"),
        (b"[" + b"[]," * 600_000 + b"[]]", "lists and objects"),
    ],
    ids=range(8),
)
def test_a_bad_body_is_refused(scripted, body, complaint):
    response = scripted.fetch(TEXT, body)
    assert response.status == 400
    assert complaint in json.loads(response.body)["error"]["message"]


def test_a_body_may_have_a_bom_and_very_many_keys(scripted):
    body = BASES[TEXT] | {"metadata": dict.fromkeys(map(str, range(100_000)), "")}
    assert scripted.fetch(TEXT, json.dumps(body).encode("utf-8-sig")).status == 200


def test_random_values_anywhere_give_an_answer_or_a_refusal(scripted):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    valid = {
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
            {"role": "assistant", "tool_calls": [call]},
        ],
        "tools": [
            {"type": "function", "function": {"name": "f", "parameters": {}, "strict": True}}
        ],
        "tool_choice": {
            "type": "allowed_tools",
            "allowed_tools": {"mode": "auto", "tools": [TOOL]},
        },
        "response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "string"}}},
        "stream_options": {"include_usage": True},
        "chat_template_kwargs": {"enable_thinking": True},
        "logit_bias": {"5": 1},
        "bad_words": ["a"],
        "stop_token_ids": [3],
        "stop": ["x"],
        "seed": 1,
    }

    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    draw, statuses = random.Random(0), set()
    for _ in range(300):
        body = json.loads(json.dumps(valid))
        holder, key = draw.choice(list(places(body)))
        holder[key] = draw.choice([None, True, -1, 1e300, "", " ", "\0", [], [None], {}, {"": []}])
        response = scripted.fetch(CHAT, body | {"max_tokens": 1})
        assert response.status in (200, 400), body
        assert json.loads(response.body).keys() & {"choices", "error"}
        statuses.add(response.status)
    assert statuses == {200, 400}


def test_models(scripted):
    (model,) = scripted.client.models.list()
    assert (model.id, model.max_model_len) == ("tests/Scripted", 16384)
    assert scripted.client.models.retrieve(model.id) == model
    assert scripted.complete("1", model="scripted").model == model.id
    with pytest.raises(openai.NotFoundError):
        scripted.client.models.retrieve("another")
    with pytest.raises(openai.NotFoundError, match="tests/Scripted") as refusal:
        scripted.complete("1", model="another")
    assert refusal.value.code == "model_not_found"
