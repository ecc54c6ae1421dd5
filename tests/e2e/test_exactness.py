"""How the work is divided never changes a bit of the result.

Log-probabilities are printed so that they read back exactly, so these tests compare with ==.
"""

import functools

import pytest
from cpu_tiers import TIERS, on_tier
from long_text import long_text
from tiny_models import TINY_MODELS, random_tokens, tiny_checkpoint, token_ids

# Between them: every weight type, tied and untied heads, biases, QK norms and mixed windows.
MODELS = ["llama3", "llama-biases", "qwen2-windows", "qwen3-biases"]
# Long enough to cross KV pages, attention tiles and the default prefill chunk.
TOKENS = random_tokens(601)
TOP = ("--top-logprobs", 3)
PLAIN = ("--threads", 1)
SAMPLED = ("--temperature", 1.1, "--top-k", 50, "--top-p", 0.95, "--repetition-penalty", 1.2)
# More threads than cores are allowed, and split the outputs at other places.
DIVISIONS = [
    "--nodes 1",
    "--nodes 2",
    "--nodes 3",
    "--nodes 5",
    "--threads 2",
    "--threads 3",
    "--threads 7",
    "--prefill-chunk 1",
    "--prefill-chunk 7",
    "--prefill-chunk 64",
    "--prefill-chunk 601",
    "--nodes 3 --threads 2 --prefill-chunk 33",
]


def generated(answer: dict) -> tuple:
    return answer["tokens"], answer["logprobs"], answer["top_logprobs"]


@pytest.fixture(scope="module")
def score(troupe):
    @functools.cache
    def score_on(name: str, tier: str, *flags):
        arguments = (tiny_checkpoint(name), *token_ids(TOKENS), *TOP, *flags)
        return troupe.json("score", *arguments, env=on_tier(tier))

    return score_on


@pytest.fixture(scope="module")
def sample(troupe):
    @functools.cache
    def sample_with(seed: int, *flags):
        arguments = (tiny_checkpoint("qwen2-windows"), *token_ids(TOKENS[:45]), *TOP, *SAMPLED)
        length = ("--max-tokens", 40, "--ignore-eos")
        return troupe.json("run", *arguments, *length, "--seed", seed, *flags)

    return sample_with


@pytest.mark.parametrize("division", DIVISIONS)
@pytest.mark.parametrize("name", MODELS)
def test_scores_are_the_same_however_divided(score, name, division):
    assert score(name, TIERS[0], *division.split()) == score(name, TIERS[0], *PLAIN)


@pytest.mark.parametrize("tier", TIERS[1:])
@pytest.mark.parametrize("name", MODELS)
def test_slower_tiers_are_exact_too(score, name, tier):
    assert score(name, tier, *DIVISIONS[-1].split()) == score(name, tier, *PLAIN)


@pytest.mark.parametrize("division", DIVISIONS)
def test_a_seed_gives_the_same_tokens_however_divided(sample, division):
    assert generated(sample(7, *division.split())) == generated(sample(7, *PLAIN))


def test_another_seed_gives_other_tokens(sample):
    assert sample(8, *PLAIN)["tokens"] != sample(7, *PLAIN)["tokens"]


@pytest.mark.parametrize("nodes", [1, 2, 3, 5])
def test_every_node_holds_blocks_in_a_process_of_its_own(sample, nodes):
    def blocks(answer: dict) -> list[str]:
        return sorted(block for shard in answer["shards"] for block in shard["blocks"])

    answer = sample(7, "--nodes", str(nodes))
    assert {shard["node"] for shard in answer["shards"]} == {f"n{i}" for i in range(nodes)}
    assert len({shard["pid"] for shard in answer["shards"]}) == nodes
    assert all(shard["blocks"] for shard in answer["shards"])
    assert blocks(answer) == blocks(sample(7, *PLAIN))


def assert_prefill_repeats_decode(troupe, checkpoint, answer: dict, env=None):
    tokens = token_ids(answer["prompt_tokens"] + answer["tokens"])
    scores = troupe.json("score", checkpoint, *tokens, *TOP, env=env)
    first_row = len(answer["prompt_tokens"]) - 1
    assert scores["logprobs"][first_row:] == answer["logprobs"]
    assert scores["top_logprobs"][first_row:] == answer["top_logprobs"]


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("name", TINY_MODELS)
def test_prefill_equals_decode(troupe, name, tier):
    # Sampled, which also shows that the log-probabilities come before penalties and temperature.
    flags = (*SAMPLED, *TOP, "--seed", 1, "--max-tokens", 140, "--ignore-eos")
    checkpoint = tiny_checkpoint(name)
    answer = troupe.json("run", checkpoint, *token_ids(TOKENS[:5]), *flags, env=on_tier(tier))
    assert len(answer["tokens"]) == 140
    assert_prefill_repeats_decode(troupe, checkpoint, answer, on_tier(tier))


@pytest.mark.parametrize(
    "division",
    [
        "--nodes 1 --threads 1",
        "--nodes 2 --threads 3 --prefill-chunk 17",
        "--nodes 3 --threads 1 --prefill-chunk 64",
        "--nodes 5 --threads 1 --prefill-chunk 5",
    ],
)
def test_smollm_decodes_on_nodes_what_one_process_prefills(troupe, smollm, division):
    flags = ("--raw", "--temperature", 0, "--max-tokens", 12, "--ignore-eos", *TOP)
    answer = troupe.json("run", smollm, long_text()[:300], *flags, *division.split())
    assert len(answer["tokens"]) == 12
    assert_prefill_repeats_decode(troupe, smollm, answer)
