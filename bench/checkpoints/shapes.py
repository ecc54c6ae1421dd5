"""The shapes of published Llama models, and the tensors that a shape implies."""

import json
from pathlib import Path
from typing import Any

Config = dict[str, Any]
Shape = tuple[int, ...]


def _llama3(*, hidden: int, ffn: int, layers: int, heads: int, tied: bool, rope: float) -> Config:
    return {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "dtype": "bfloat16",
        "vocab_size": 128256,
        "hidden_size": hidden,
        "intermediate_size": ffn,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": 8,
        "hidden_act": "silu",
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": tied,
        "bos_token_id": 128000,
        "eos_token_id": 128001,
        "max_position_embeddings": 131072,
        "rope_theta": 500000.0,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": rope,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 8192,
        },
    }


CONFIGS = {
    "llama-1b": _llama3(hidden=2048, ffn=8192, layers=16, heads=32, tied=True, rope=32.0),
    "llama-3b": _llama3(hidden=3072, ffn=8192, layers=28, heads=24, tied=True, rope=32.0),
    "llama-8b": _llama3(hidden=4096, ffn=14336, layers=32, heads=32, tied=False, rope=8.0),
    # For trying the scripts out.
    "tiny": _llama3(hidden=128, ffn=64, layers=1, heads=8, tied=True, rope=8.0)
    | {"vocab_size": 64, "bos_token_id": 1, "eos_token_id": 2},
}


def read_config(checkpoint: Path) -> Config:
    config: Config = json.loads((checkpoint / "config.json").read_text())
    return config


def head_size(config: Config) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def kv_width(config: Config) -> int:
    """Values in one token's keys, in one layer."""
    return int(config["num_key_value_heads"]) * head_size(config)


def tensor_shapes(config: Config) -> dict[str, Shape]:
    hidden, ffn = config["hidden_size"], config["intermediate_size"]
    queries = config["num_attention_heads"] * head_size(config)
    layer: dict[str, Shape] = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (queries, hidden),
        "self_attn.k_proj": (kv_width(config), hidden),
        "self_attn.v_proj": (kv_width(config), hidden),
        "self_attn.o_proj": (hidden, queries),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (ffn, hidden),
        "mlp.up_proj": (ffn, hidden),
        "mlp.down_proj": (hidden, ffn),
    }
    shapes: dict[str, Shape] = {"model.embed_tokens.weight": (config["vocab_size"], hidden)}
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{index}.{name}.weight": shape for name, shape in layer.items()}
    shapes["model.norm.weight"] = (hidden,)
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (config["vocab_size"], hidden)
    return shapes
