"""A checkpoint whose next token depends only on the last, so that it says what a test needs.

Its tokens are the 256 bytes, two special ones, and pieces of its lines that are cut with no regard
for characters or markers. A token that no line goes on from is followed by itself, for ever.
"""

import json
import shutil
from itertools import pairwise
from pathlib import Path

import numpy
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TEMPLATE = Path(__file__).with_name("hermes.jinja")
START, END = 256, 257
WIDTH = 320
ENDLESS = "z"

# No byte comes twice in the first, which is said byte by byte.
BYTEWISE = "aé€😀bЖc"
PIECEWISE = "né né €€, 😀😀 néЖ!"
REASONING = "Två städer."
CONTENT = "I will look."
CALLS = [("weather", {"city": "Tromsø"}), ("clock", {"zone": "CET", "24h": True})]
REPLY = f"<think>{REASONING}</think>{CONTENT}" + "".join(
    f"\n<tool_call>\n{json.dumps({'name': name, 'arguments': given}, ensure_ascii=False)}\n"
    "</tool_call>"
    for name, given in CALLS
)
# By the prompt's last character. A chat's prompt ends in the third, or without thinking the fourth.
LINES = {"1": BYTEWISE, "2": PIECEWISE, "\n": REPLY, "\t": "Quickly said."}


def _spelling(piece):
    """In the alphabet of byte-level BPE, which moves unprintable bytes to U+0100 and on."""
    moved = [*range(33), *range(127, 161), 173]
    return "".join(chr(256 + moved.index(byte) if byte in moved else byte) for byte in piece)


def _cut(line, pieces):
    """Adds new pieces of 3 bytes or more, and returns their ids."""
    rest, first = line.encode(), len(pieces)
    while rest:
        size = 3 if len(rest) < 40 else 7
        while rest[:size] in pieces or 0 < len(rest[size:]) < 3:
            size += 1
        pieces.append(rest[:size])
        rest = rest[size:]
    return range(first, len(pieces))


def write_scripted_model(folder, lines=LINES, marker=None, ballast=16):
    """A line may start with the special token `marker`. More `ballast` only costs more."""
    specials = ["<|im_start|>", "<|im_end|>", *filter(None, [marker])]
    pieces = [bytes([byte]) for byte in range(256)] + [name.encode() for name in specials]
    following = list(range(WIDTH))
    for cue, line in lines.items():
        if marker and line.startswith(marker):
            tokens = [END + 1, *_cut(line.removeprefix(marker), pieces)]
        else:
            tokens = line.encode() if line == BYTEWISE else _cut(line, pieces)
        for token, successor in pairwise([ord(cue), *tokens, END]):
            following[token] = successor

    vocabulary = {_spelling(piece): token for token, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(specials)
    tokenizer.save(str(folder / "tokenizer.json"))
    shutil.copy(TEMPLATE, folder / "chat_template.jinja")

    identity, ones = numpy.eye(WIDTH, dtype="f4"), numpy.ones(WIDTH, "f4")
    weights = {
        "model.embed_tokens": identity,
        "model.norm": ones,
        "lm_head": 2 * identity[:, following],
        "model.layers.0.input_layernorm": ones,
        "model.layers.0.post_attention_layernorm": ones,
    }
    shapes = {f"self_attn.{name}": (16, WIDTH) for name in "qkv"} | {"self_attn.o": (WIDTH, 16)}
    shapes |= {"mlp.gate": (ballast, WIDTH), "mlp.up": (ballast, WIDTH)}
    for name, shape in (shapes | {"mlp.down": (WIDTH, ballast)}).items():
        weights[f"model.layers.0.{name}_proj"] = numpy.zeros(shape, "f4")
    save_file(
        {f"{name}.weight": numpy.ascontiguousarray(array) for name, array in weights.items()},
        folder / "model.safetensors",
    )
    config = {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "vocab_size": WIDTH,
        "hidden_size": WIDTH,
        "intermediate_size": ballast,
        "head_dim": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "max_position_embeddings": 16384,
        "rms_norm_eps": 1e-6,
        "tie_word_embeddings": False,
        "eos_token_id": END,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def spell(tokens):
    """The text of a prompt."""
    names = {START: b"<|im_start|>", END: b"<|im_end|>"}
    return b"".join(names.get(token) or bytes([token]) for token in tokens).decode()
