"""Tiny checkpoints in Meta's layout and their Hugging Face twins, made with PyTorch alone."""

import base64
import functools
import io
import json
from dataclasses import dataclass
from pathlib import Path

import sentencepiece
import torch
import transformers
from safetensors.torch import save_file
from test_tokenize import TEXTS
from tiny_models import Settings, token_ids
from tiny_tokenizers import FAMILIES
from tokenizers import pre_tokenizers, trainers
from transformers.convert_slow_tokenizer import bytes_to_unicode

VOCABULARY = 768
DIM = 64
HEADS = 8
HEAD = DIM // HEADS
TOKENS = [(index * 97 + 5) % VOCABULARY for index in range(80)]

Tensors = dict[str, torch.Tensor]

_TWIN_NAMES = {
    "tok_embeddings": "model.embed_tokens",
    "output": "lm_head",
    "norm": "model.norm",
    "layers": "model.layers",
    "attention": "self_attn",
    "feed_forward": "mlp",
    "attention_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "w1": "gate_proj",
    "w2": "down_proj",
    "w3": "up_proj",
} | {f"w{letter}": f"{letter}_proj" for letter in "qkvo"}


@functools.cache
def sentencepiece_model(**options) -> bytes:
    """Trained with Llama 2's options, unless others are given."""
    llama2 = {
        "model_type": "bpe",
        "vocab_size": VOCABULARY,
        "byte_fallback": True,
        "split_digits": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
    }
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*TEXTS[2:13], *(" " * count + "aaaaaaa" for count in range(20))]),
        model_writer=model,
        minloglevel=2,
        num_threads=1,
        **llama2 | options,
    )
    return model.getvalue()


@functools.cache
def tiktoken_ranks() -> dict[bytes, int]:
    tokenizer = FAMILIES["llama3"]()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY - 256,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([*TEXTS, "a" * 64, " " * 64], trainer)
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    ranked = sorted(tokenizer.get_vocab().items(), key=lambda pair: pair[1])
    return {bytes(map(byte_of.get, text)): rank for text, rank in ranked}


def tiktoken_model() -> bytes:
    lines = (b"%s %d\n" % (base64.b64encode(text), n) for text, n in tiktoken_ranks().items())
    return b"".join(lines)


@dataclass(frozen=True)
class MetaModel:
    params: Settings
    ffn: int
    dtype: torch.dtype
    embedding_axis: int
    twin_settings: Settings

    @property
    def kv_heads(self) -> int:
        return self.params.get("n_kv_heads", HEADS)

    def tensors(self, seed: int = 0) -> Tensors:
        keys = self.kv_heads * HEAD
        layer = {
            "attention.wq": (DIM, DIM),
            "attention.wk": (keys, DIM),
            "attention.wv": (keys, DIM),
            "attention.wo": (DIM, DIM),
            "feed_forward.w1": (self.ffn, DIM),
            "feed_forward.w2": (DIM, self.ffn),
            "feed_forward.w3": (self.ffn, DIM),
            "attention_norm": (DIM,),
            "ffn_norm": (DIM,),
        }
        shapes = {"tok_embeddings": (VOCABULARY, DIM), "norm": (DIM,), "output": (VOCABULARY, DIM)}
        shapes |= {f"layers.{n}.{name}": shape for n in range(2) for name, shape in layer.items()}
        generator = torch.Generator().manual_seed(seed)
        tensors = {
            f"{name}.weight": torch.randn(shape, generator=generator) * 0.2 + (len(shape) == 1)
            for name, shape in shapes.items()
        }
        if self.embedding_axis == 1:
            tensors["rope.freqs"] = 10000 ** -(torch.arange(0, HEAD, 2) / HEAD)
        return {name: tensor.to(self.dtype) for name, tensor in tensors.items()}

    def shard(self, rank: int, count: int, seed: int = 0) -> Tensors:
        def part(name: str, tensor: torch.Tensor) -> torch.Tensor:
            kind = name.split(".")[-2]
            if tensor.dim() == 1:
                return tensor
            if kind in ("wk", "wv") and count > self.kv_heads:
                return tensor.chunk(self.kv_heads)[rank * self.kv_heads // count]
            axis = {"wo": 1, "w2": 1, "tok_embeddings": self.embedding_axis}.get(kind, 0)
            return tensor.chunk(count, axis)[rank]

        whole = self.tensors(seed).items()
        return {name: part(name, tensor).contiguous().clone() for name, tensor in whole}

    def save(self, folder: Path, count: int = 1, seed: int = 0) -> Path:
        folder.mkdir()
        (folder / "params.json").write_text(json.dumps(self.params))
        tokenizer = sentencepiece_model() if self.embedding_axis == 1 else tiktoken_model()
        (folder / "tokenizer.model").write_bytes(tokenizer)
        for rank in range(count):
            torch.save(self.shard(rank, count, seed), folder / shard_name(rank))
        return folder

    def twin_tensors(self) -> Tensors:
        twin = {}
        for name, tensor in self.tensors().items():
            if name.endswith(("wq.weight", "wk.weight")):
                heads = tensor.unflatten(0, (-1, HEAD))
                tensor = torch.cat([heads[:, 0::2], heads[:, 1::2]], 1).flatten(0, 1)
            if name != "rope.freqs":
                twin[".".join(_TWIN_NAMES.get(word, word) for word in name.split("."))] = tensor
        return twin

    def save_twin(self, folder: Path) -> Path:
        transformers.LlamaConfig(
            vocab_size=VOCABULARY,
            hidden_size=DIM,
            intermediate_size=self.ffn,
            num_hidden_layers=2,
            num_attention_heads=HEADS,
            num_key_value_heads=self.kv_heads,
            rms_norm_eps=self.params["norm_eps"],
            **self.twin_settings,
        ).save_pretrained(folder)
        save_file(self.twin_tensors(), folder / "model.safetensors", {"format": "pt"})
        return folder


_COMMON = {"dim": DIM, "n_layers": 2, "n_heads": HEADS, "multiple_of": 32, "norm_eps": 1e-5}
_SCALED = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
LLAMA2 = MetaModel(_COMMON | {"vocab_size": -1}, 192, torch.float16, 1, {})
LLAMA3 = MetaModel(
    _COMMON
    | {"vocab_size": VOCABULARY, "n_kv_heads": 2, "ffn_dim_multiplier": 1.3}
    | {"rope_theta": 500000.0, "use_scaled_rope": True},
    224,
    torch.bfloat16,
    0,
    {"rope_parameters": _SCALED, "max_position_embeddings": 131072},
)
MODELS = {"llama2": LLAMA2, "llama3": LLAMA3}


def shard_name(rank: int) -> str:
    return f"consolidated.{rank:02}.pth"


def scores(troupe, checkpoint: Path, *flags: object, tokens: list[int] = TOKENS) -> list[float]:
    return troupe.json("score", checkpoint, *token_ids(tokens), *flags)["logprobs"]


def assert_identical(actual: Tensors, expected: Tensors) -> None:
    assert actual.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (tensor.dtype, tensor.shape), name
        assert torch.equal(*(t.contiguous().view(torch.uint8) for t in (actual[name], tensor))), (
            name
        )


def files_under(folder: Path) -> dict[Path, bytes | None]:
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}
