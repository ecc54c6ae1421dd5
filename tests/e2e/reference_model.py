"""What `transformers` computes for a checkpoint: in FP32 as the truth, and in BF16 as the bar."""

from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# PyTorch's threads spin while they wait, which is ruinous for tiny models on a busy machine.
torch.set_num_threads(1)
transformers.logging.disable_progress_bar()


class _ProductsInFp32(TorchFunctionMode):
    """Takes BF16 matrix products through FP32 kernels, and rounds their results.

    BF16 kernels also sum in FP32, so their errors are of the same size, but on a CPU without BF16
    instructions they take minutes where this takes seconds.
    """

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func not in (functional.linear, functional.scaled_dot_product_attention):
            return func(*args, **kwargs)
        widened = [tensor if tensor is None else tensor.float() for tensor in args]
        return func(*widened, **kwargs).to(args[0].dtype)


def logprob_table(checkpoint: Path, tokens: list[int], dtype: torch.dtype) -> torch.Tensor:
    """Row i holds the log-probability of every candidate for token i + 1."""
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=dtype)
    with torch.inference_mode(), _ProductsInFp32():
        logits = model(torch.tensor([tokens[:-1]]), use_cache=False).logits[0]
        return logits.float().log_softmax(-1)


@dataclass(frozen=True)
class Reference:
    tokens: list[int]
    fp32: torch.Tensor
    bf16: torch.Tensor

    @classmethod
    def of(cls, checkpoint: Path, tokens: list[int]) -> "Reference":
        return cls(
            tokens,
            logprob_table(checkpoint, tokens, torch.float32),
            logprob_table(checkpoint, tokens, torch.bfloat16),
        )

    def assert_logprobs(self, logprobs: list[float], first_row: int = 0) -> None:
        """Checks the log-probabilities of the reference's own tokens."""
        following = self.tokens[first_row + 1 :][: len(logprobs)]
        rows = [[pair] for pair in zip(following, logprobs, strict=True)]
        self._assert_as_close_as_bf16(rows, first_row)

    def assert_top_logprobs(self, rows: list, count: int, first_row: int = 0) -> None:
        """Checks that each row of [id, log-probability] pairs holds the likeliest, in order."""
        for row in rows:
            assert len({token for token, _ in row}) == len(row) == count
            assert row == sorted(row, key=lambda pair: -pair[1])
        self._assert_as_close_as_bf16(rows, first_row)
        self.assert_likeliest([[token for token, _ in row] for row in rows], first_row)

    def assert_likeliest(self, ids: list[list[int]], first_row: int) -> None:
        """Checks each row's ranking. Near ties may swap, by no more than BF16 moves a candidate."""
        rows = slice(first_row, first_row + len(ids))
        best = self.fp32[rows].topk(len(ids[0]))
        shortfall = best.values - self.fp32[rows].gather(1, torch.tensor(ids))
        slack = (self.bf16[rows].gather(1, best.indices) - best.values).abs().max()
        assert shortfall.max() <= slack

    def _assert_as_close_as_bf16(self, pairs: list, first_row: int) -> None:
        rows = slice(first_row, first_row + len(pairs))
        ids, logprobs = torch.tensor(pairs, dtype=torch.float64).unbind(-1)
        truth = self.fp32[rows].gather(1, ids.long())
        error = (logprobs - truth).abs()
        bar = (self.bf16[rows].gather(1, ids.long()) - truth).abs()
        print(
            f"positions {rows.start} to {rows.stop}, {ids.shape[1]} per position: "
            f"mean error {error.mean():.2g} (BF16 {bar.mean():.2g}), "
            f"largest {error.max():.2g} (BF16 {bar.max():.2g})"
        )
        assert error.mean() <= bar.mean()
        # One wrong position hides in a mean. The largest of many errors is noisy, hence the factor.
        assert error.max() <= 2 * bar.max()
