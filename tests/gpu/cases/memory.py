"""Too little memory is a clear error. These cases need the card to themselves."""

import torch
from tiny_models import random_tokens, tiny_checkpoint, token_ids

PROMPT = (*token_ids(random_tokens(5)), "--max-tokens", 3, "--temperature", 0)


def assert_refused_for_memory(result):
    print(result.stderr.decode())
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"too little memory" in result.stderr or b"out of memory" in result.stderr


def test_a_context_beyond_the_card_is_refused(gpu, endless_model):
    assert_refused_for_memory(gpu("run", endless_model, *PROMPT, "--context", 1 << 29, check=False))


def test_a_full_card_is_an_error_until_it_is_freed(gpu):
    arguments = ("run", tiny_checkpoint("llama3"), *PROMPT)
    expected = gpu.json(*arguments)["logprobs"]
    # Too little for the driver to start a process on, and then too little for a shard.
    for spare_bytes in (64 << 20, 1 << 30):
        free_bytes, _ = torch.cuda.mem_get_info()
        hog = torch.empty(free_bytes - spare_bytes, dtype=torch.uint8, device="cuda")
        assert_refused_for_memory(gpu(*arguments, check=False))
        del hog
        torch.cuda.empty_cache()
    assert gpu.json(*arguments)["logprobs"] == expected
