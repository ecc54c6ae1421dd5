"""`troupe tokenize --chat` builds the same prompts as transformers."""

import json
import shutil
from pathlib import Path

import pytest
from transformers import PreTrainedTokenizerFast

TEMPLATES = Path(__file__).parent / "templates"


def says(role, content, **fields):
    return {"role": role, "content": content, **fields}


TEXT_CHATS = {
    "one_turn": [says("user", "Why is the sky blue?")],
    "scripts": [
        says("system", "  Réponds en français.\n"),
        says("user", "東京の天気は？ 🌧️\u00a0"),
        says("assistant", "Дождь.\r\n\tΟΔΟΣ"),
        says("user", ""),
    ],
    "template_syntax": [says("user", "{{ 1 + 1 }} {% if %} {# x #} %s {} <b>&'\"\\n")],
    "reasoning": [
        says("user", "2 + 2?"),
        says("assistant", "<think>\nEasy.\n</think>\n\n4"),
        says("user", "3 + 3?"),
        says("assistant", "6", reasoning="Harder."),
    ],
    "long": [says(("user", "assistant")[turn % 2], f"Turn {turn}.") for turn in range(1001)],
}
ARGUMENTS = {"words": ["it's", "naïve"], "depth": 1e-7, "more": {"all": True, "but": None}}
STRUCTURED_CHATS = {
    "tool_call": [
        says("user", "Look these up."),
        says("assistant", None, tool_calls=[{"function": {"name": "f", "arguments": ARGUMENTS}}]),
        says("tool", '{"found": 2}'),
    ],
    "parts": [says("user", [{"type": "image"}, {"type": "text", "text": "What is this?"}])],
}


def with_template(model, folder, source):
    for path in model.glob("*.json"):
        shutil.copy(path, folder)
    (folder / "chat_template.jinja").write_bytes(source)
    return folder


def assert_same_prompts(troupe, model, chats):
    # Unlike AutoTokenizer, this class keeps the pre-tokenizer that tokenizer.json names.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(model)
    for name, chat in chats.items():
        expected = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)
        result = troupe.json("tokenize", model, "-", "--chat", stdin=json.dumps(chat).encode())
        assert result["tokens"] == expected["input_ids"], name


def test_the_models_own_template(troupe, smollm):
    assert_same_prompts(troupe, smollm, TEXT_CHATS)


@pytest.mark.parametrize("name", ["tools", "reasoning"])
def test_a_rich_template(troupe, smollm, tmp_path, name):
    model = with_template(smollm, tmp_path, (TEMPLATES / f"{name}.jinja").read_bytes())
    assert_same_prompts(troupe, model, TEXT_CHATS | STRUCTURED_CHATS)


@pytest.mark.parametrize(
    ("source", "chat", "cause"),
    [
        (b"\n{{ raise_exception('No users') }}", [says("user", "Hi")], b"line 2: No users"),
        (b"{{ messages | shuffle }}", [says("user", "Hi")], b"no filter named 'shuffle'"),
        (b"text", [{"content": "Hi"}], b'messages[0] needs a "role"'),
    ],
)
def test_a_failure_names_its_cause(troupe, smollm, tmp_path, source, chat, cause):
    model = with_template(smollm, tmp_path, source)
    result = troupe("tokenize", model, "-", "--chat", stdin=json.dumps(chat).encode(), check=False)
    assert result.returncode == 1
    assert cause in result.stderr
