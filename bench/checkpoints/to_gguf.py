"""Copy a BF16 Llama checkpoint's weights to a GGUF file beside it, for the peers.

The file is for timing only. It has no vocabulary, no RoPE scaling, and the rows of the query and
key matrices in the checkpoint's order, none of which changes the work that a token takes.
"""

import argparse
from pathlib import Path

import gguf
import numpy as np

from bench.checkpoints import bf16
from bench.checkpoints.shapes import Config, head_size, read_config

WEIGHT_TYPES = ("BF16", "F16")


def gguf_path(checkpoint: Path, weight_type: str) -> Path:
    suffix = "" if weight_type == "BF16" else f"-{weight_type.lower()}"
    return checkpoint.with_name(f"{checkpoint.name}{suffix}.gguf")


def _describe(writer: gguf.GGUFWriter, config: Config, weight_type: str) -> None:
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{weight_type}"])
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head_size(config))
    writer.add_value_length(head_size(config))
    writer.add_rope_dimension_count(head_size(config))
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def write_gguf(checkpoint: Path, weight_type: str) -> Path:
    config = read_config(checkpoint)
    tensors: dict[str, bf16.Bits] = {}
    for file in sorted(checkpoint.glob("*.safetensors")):
        tensors |= bf16.map_safetensors(file)

    # An interrupted write must not pass for a finished file in the next run.
    path = gguf_path(checkpoint, weight_type)
    unfinished = path.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    _describe(writer, config, weight_type)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, bits in tensors.items():
        gguf_name = names.get_name(name, try_suffixes=[".weight"])
        if gguf_name is None:
            raise ValueError(f"{checkpoint}: a Llama GGUF has no place for {name}")
        # The peers take norm weights in F32 only.
        stored = gguf.GGMLQuantizationType["F32" if bits.ndim == 1 else weight_type]
        size_bytes = bits.size * gguf.GGML_QUANT_SIZES[stored][1]
        writer.add_tensor_info(gguf_name, bits.shape, bits.dtype, size_bytes, stored)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for bits in tensors.values():
        if bits.ndim == 1:
            writer.write_tensor_data(bf16.widen(bits))
        elif weight_type == "F16":
            writer.write_tensor_data(bf16.widen(bits).astype(np.float16))
        else:
            writer.write_tensor_data(bits)
    writer.close()
    return unfinished.rename(path)


def ensure_gguf(checkpoint: Path, weight_type: str) -> Path:
    path = gguf_path(checkpoint, weight_type)
    return path if path.exists() else write_gguf(checkpoint, weight_type)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--type", choices=WEIGHT_TYPES, default="BF16")
    arguments = parser.parse_args()
    print(write_gguf(arguments.checkpoint, arguments.type))


if __name__ == "__main__":
    main()
