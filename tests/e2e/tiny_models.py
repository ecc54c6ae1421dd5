"""Tiny seeded checkpoints of every family, saved by `transformers`. They have no tokenizer.

Most sizes are no multiple of a SIMD width, and the weights are large enough that a dropped bias,
a wrong RoPE frequency or a window that is off by one moves the log-probabilities.
"""

import functools
import json
import random
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load, save_file

VOCABULARY = 301
CONTEXT = 4096
EOS = 2

Settings = dict[str, Any]

_COMMON_SETTINGS: Settings = {
    "vocab_size": VOCABULARY,
    "max_position_embeddings": CONTEXT,
    "hidden_size": 72,
    "intermediate_size": 173,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "tie_word_embeddings": False,
    "bos_token_id": 1,
    "eos_token_id": EOS,
}


@dataclass(frozen=True)
class TinyModel:
    family: str
    settings: Settings = field(default_factory=dict)
    dtype: torch.dtype = torch.bfloat16
    indexed: bool = False
    # Spell config.json as `transformers` did before version 5.
    older_spelling: bool = False
    # Keys that early checkpoints lack, so that the family's defaults apply.
    omitted: tuple[str, ...] = ()


def _rope(kind: str, theta: float, **parameters: Any) -> Settings:
    return {"rope_parameters": {"rope_type": kind, "rope_theta": theta, **parameters}}


# Short original contexts put frequencies in every band of each scaling.
_LLAMA3 = {"head_dim": 64} | _rope(
    "llama3",
    500000.0,
    factor=8.0,
    low_freq_factor=1.0,
    high_freq_factor=4.0,
    original_max_position_embeddings=64,
)
_YARN = _rope("yarn", 10000.0, factor=16.0, original_max_position_embeddings=256)
_TUNED_YARN = _rope(
    "yarn",
    50000.0,
    factor=8.0,
    original_max_position_embeddings=512,
    beta_fast=16.0,
    beta_slow=2.0,
    attention_factor=0.9,
    truncate=False,
)
_TIED = {"tie_word_embeddings": True}
_WINDOW = {"use_sliding_window": True, "sliding_window": 11}

TINY_MODELS = {
    "llama1": TinyModel(
        "llama",
        {"num_key_value_heads": 6},
        torch.float16,
        older_spelling=True,
        omitted=(
            "num_key_value_heads",
            "head_dim",
            "rope_theta",
            "rope_scaling",
            "attention_bias",
            "mlp_bias",
            "tie_word_embeddings",
        ),
    ),
    "llama2-linear": TinyModel(
        "llama",
        {"num_key_value_heads": 6} | _rope("linear", 10000.0, factor=4.0),
        torch.float16,
        indexed=True,
        older_spelling=True,
    ),
    "llama3": TinyModel("llama", _LLAMA3 | _TIED),
    "llama3-older": TinyModel("llama", _LLAMA3, indexed=True, older_spelling=True),
    "llama-yarn": TinyModel("llama", {"head_dim": 40} | _TUNED_YARN),
    "llama-biases": TinyModel(
        "llama",
        {
            "attention_bias": True,
            "mlp_bias": True,
            "hidden_size": 75,
            "num_attention_heads": 5,
            "num_key_value_heads": 1,
            "head_dim": 18,
            "rms_norm_eps": 0.02,
        },
        torch.float32,
    ),
    "mistral": TinyModel("mistral", {"sliding_window": None} | _rope("default", 1e6)),
    "mistral-window": TinyModel(
        "mistral", {"sliding_window": 19, "head_dim": 20}, indexed=True, older_spelling=True
    ),
    "qwen2": TinyModel(
        "qwen2", _TIED | {"hidden_size": 98, "num_attention_heads": 7, "num_key_value_heads": 1}
    ),
    "qwen2-yarn": TinyModel("qwen2", _YARN, torch.float32, older_spelling=True),
    "qwen2-windows": TinyModel(
        "qwen2",
        _WINDOW | {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]},
    ),
    "qwen2-windows-older": TinyModel(
        "qwen2", _WINDOW | {"max_window_layers": 1}, older_spelling=True
    ),
    "qwen3": TinyModel("qwen3", _TIED | {"head_dim": 128} | _rope("default", 1e6)),
    "qwen3-biases": TinyModel(
        "qwen3",
        {"head_dim": 22, "attention_bias": True, "num_hidden_layers": 4},
        torch.float16,
        indexed=True,
        older_spelling=True,
    ),
}


def _randomize(model: torch.nn.Module, seed: str) -> None:
    generator = torch.Generator().manual_seed(random.Random(seed).getrandbits(32))
    for name, parameter in model.named_parameters():
        values = parameter.data
        if name.endswith("norm.weight"):
            values.uniform_(0.5, 1.5, generator=generator)
        elif name.endswith(".bias"):
            values.normal_(0, 0.4, generator=generator)
        elif "embed_tokens" in name or "lm_head" in name:
            values.normal_(0, 0.25, generator=generator)
        else:
            # Sharp attention, so that it matters which positions a token sees.
            gain = 1.5 if "q_proj" in name or "k_proj" in name else 1.0
            values.normal_(0, gain / values.shape[1] ** 0.5, generator=generator)


def _respell_as_older(config: Settings) -> None:
    config["torch_dtype"] = config.pop("dtype")
    config.pop("layer_types", None)
    scaling = config.pop("rope_parameters")
    config["rope_theta"] = scaling.pop("rope_theta")
    if scaling["rope_type"] in ("linear", "yarn"):
        scaling["type"] = scaling.pop("rope_type")
    config["rope_scaling"] = None if scaling.get("rope_type") == "default" else scaling


def edit_json(path: Path, edit: Callable[[Settings], object]) -> None:
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content, indent=2))


@functools.cache
def _session_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="troupe-tiny-")


@functools.cache
def tiny_checkpoint(name: str) -> Path:
    """The folder of one of TINY_MODELS. All tests share it: use `tiny_copy` to change files."""
    tiny = TINY_MODELS[name]
    config = transformers.AutoConfig.for_model(tiny.family, **_COMMON_SETTINGS | tiny.settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    _randomize(model, name)
    folder = Path(_session_folder().name) / name
    model.to(tiny.dtype).save_pretrained(folder, max_shard_size="150KB" if tiny.indexed else "1GB")
    if tiny.older_spelling:
        edit_json(folder / "config.json", _respell_as_older)
    edit_json(folder / "config.json", lambda saved: [saved.pop(key) for key in tiny.omitted])
    return folder


def tiny_copy(name: str, parent: Path) -> Path:
    return Path(shutil.copytree(tiny_checkpoint(name), parent / "model"))


def edit_weights(folder: Path, edit: Callable[[dict], dict]) -> None:
    path = folder / "model.safetensors"
    save_file(edit(load(path.read_bytes())), path, {"format": "pt"})


def first_layer_of(name: str, parent: Path) -> Path:
    folder = tiny_copy(name, parent)
    is_later = re.compile(r"\.layers\.[1-9]").search
    edit_weights(folder, lambda weights: {k: v for k, v in weights.items() if not is_later(k)})
    edit_json(folder / "config.json", lambda config: config.update(num_hidden_layers=1))
    edit_json(folder / "config.json", lambda config: config.pop("layer_types", None))
    return folder


def random_tokens(count: int) -> list[int]:
    """Seeded ids. A shorter list is a prefix of a longer one."""
    return random.Random(0).choices(range(VOCABULARY), k=count)


def token_ids(tokens: list[int]) -> tuple[str, str]:
    """The arguments that give `run` or `score` these tokens in place of text."""
    return "--token-ids", ",".join(map(str, tokens))
