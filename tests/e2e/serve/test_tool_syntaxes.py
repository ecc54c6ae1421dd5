"""Calls as Llama and Mistral write them. Hermes's way is in test_text.py."""

import json
from typing import NamedTuple

import pytest
from serving import Server

from .scripted_model import CALLS, write_scripted_model
from .test_text import TOOLS, calls_of

# Like the real ones, they refuse a past turn that is not as they would have it.
LLAMA_TURN = """
{% if message.tool_calls | length != 1 %}{{ raise_exception("one call at a time") }}{% endif %}
{% set call = message.tool_calls[0].function %}
{"name": "{{ call.name }}", "parameters": {{ call.arguments | tojson }}}"""
MISTRAL_TURN = """[TOOL_CALLS][{% for call in message.tool_calls %}
{% if call.id | length != 9 %}{{ raise_exception("an id has 9 characters") }}{% endif %}
{{ (call.function | tojson)[:-1] }}, "id": "{{ call.id }}"}{{ ", " if not loop.last }}
{%- endfor %}]"""
# The reply is the line that the last message names.
TEMPLATE = """{{ tools | tojson }}{% for message in messages %}<|im_start|>
{% if "tool_calls" in message %}TURN{% else %}{{ message.content }}{% endif %}<|im_end|>
{% endfor %}{{ messages[-1].content[-1] }}"""
PROSE = "No {need}, thanks."


class Syntax(NamedTuple):
    turn: str
    marker: str
    line: str
    calls: list


def written(key, calls):
    return json.dumps([{"name": name, key: given} for name, given in calls], ensure_ascii=False)


BARE = written("parameters", CALLS[:1])[1:-1]
SYNTAXES = {
    "llama": Syntax(LLAMA_TURN, "<|python_tag|>", BARE, CALLS[:1]),
    "tagged llama": Syntax(LLAMA_TURN, "<|python_tag|>", "<|python_tag|>" + BARE, CALLS[:1]),
    "mistral": Syntax(
        MISTRAL_TURN, "[TOOL_CALLS]", "[TOOL_CALLS]" + written("arguments", CALLS), CALLS
    ),
}


@pytest.mark.parametrize("syntax", SYNTAXES.values(), ids=SYNTAXES)
def test_calls_are_read_enforced_and_taken_back(troupe, tmp_path, syntax):
    write_scripted_model(tmp_path, {"1": syntax.line, "2": PROSE}, syntax.marker)
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE.replace("TURN", syntax.turn))
    strict = [tool | {"function": tool["function"] | {"strict": True}} for tool in TOOLS]
    turns = [{"role": "user", "content": "1"}]
    with Server(troupe, tmp_path, "--threads", 1) as server:
        for options in ({}, {"tools": strict}, {"tool_choice": "required"}):
            request = {"messages": turns, "tools": TOOLS, "max_tokens": 99} | options
            with server.client.chat.completions.stream(model=server.model, **request) as stream:
                streamed = stream.get_final_completion()
            for (choice,) in (server.chat(**request).choices, streamed.choices):
                assert calls_of(choice.message) == syntax.calls
                assert not choice.message.content
                assert choice.finish_reason == "tool_calls"

        turns.append(choice.message)
        for call in choice.message.tool_calls:
            turns.append({"role": "tool", "tool_call_id": call.id, "content": "2"})
        for tools in (TOOLS, strict):
            (choice,) = server.chat(turns, tools=tools).choices
            assert (choice.message.content, choice.finish_reason) == (PROSE, "stop")
