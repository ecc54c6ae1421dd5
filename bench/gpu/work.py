"""What is timed on a GPU, and the targets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Work:
    sequences: int
    prompt_tokens: int
    gen_tokens: int
    # In tok/s on an H100.
    target: int | None = None

    @property
    def is_prefill(self) -> bool:
        return self.gen_tokens == 1

    def __str__(self) -> str:
        if self.is_prefill:
            return f"prefill {self.prompt_tokens}"
        context = self.prompt_tokens + self.gen_tokens // 2
        return f"decode at batch {self.sequences}, mean context {context}"


def _works(one_stream: int, batch: int, prefill: int) -> list[Work]:
    # The batch's prompts are short, or its first sequences would end before its last had begun.
    return [Work(1, 8, 128, one_stream), Work(128, 8, 496, batch), Work(1, 2048, 1, prefill)]


WORKS = {
    "llama-1b": _works(850, 55_000, 220_000),
    "llama-8b": _works(178, 15_500, 39_000),
    "tiny": [Work(1, 2, 4), Work(2, 2, 4), Work(1, 20, 1)],
}
REPEATS = 3
