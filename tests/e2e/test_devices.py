"""Which devices the command takes. GPUs here are those of tests/fake_cuda."""

import dataclasses

import pytest
from tiny_models import random_tokens, tiny_checkpoint, token_ids

# What the planner counts for a GPU node besides its shard.
OVERHEAD_BYTES = (1024 + 128) << 20


@pytest.fixture(scope="module")
def arguments():
    prompt = token_ids(random_tokens(5))
    return ("run", tiny_checkpoint("llama3"), *prompt, "--max-tokens", 3, "--temperature", 0)


@pytest.fixture(scope="module")
def run(troupe, arguments):
    faked = dataclasses.replace(troupe, path=troupe.path.with_name("troupe_on_fake_gpu"))
    if not faked.path.exists():
        pytest.skip("this build found no CUDA headers")

    def run_on(gpus: int, *flags, room_bytes: int = 2 << 30, switches: str = "no-cublas"):
        env = {
            "FAKE_CUDA_GPUS": str(gpus),
            "FAKE_CUDA_BYTES": str(OVERHEAD_BYTES + room_bytes),
            "TROUPE_CUDA": switches,
        }
        return faked.json(*arguments, "--context", 64, *flags, env=env)

    return run_on


def route(answer: dict) -> list[tuple[str, str]]:
    return [(shard["device"], shard["output"]) for shard in answer["shards"]]


def test_without_a_gpu_the_cpu_is_taken_and_cuda_is_refused(troupe, arguments):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    assert route(troupe.json(*arguments, env=hidden)) == [("cpu", "message")]
    refused = troupe(*arguments, "--device", "cuda", env=hidden, check=False)
    assert refused.returncode == 1
    assert b"driver" in refused.stderr or b"no CUDA" in refused.stderr


def test_further_devices_are_taken_only_as_the_model_needs_them(run):
    alone = run(2)
    assert route(alone) == [("cuda:0", "message")]
    needed = sum(alone["shards"][0][part] for part in ("weight_bytes", "kv_bytes", "scratch_bytes"))

    split = run(3, room_bytes=needed - 1000)
    assert route(split) == [("cuda:0", "nccl"), ("cuda:1", "message")]
    assert (split["tokens"], split["logprobs"]) == (alone["tokens"], alone["logprobs"])

    spilled = run(1, room_bytes=needed - 1000)
    assert route(spilled) == [("cpu", "message"), ("cuda:0", "message")]
    assert spilled["logprobs"][0] == pytest.approx(alone["logprobs"][0], abs=0.05)


def test_local_nodes_take_the_gpus_in_turn(run):
    # The fake NCCL cannot leave its process.
    answer = run(2, "--nodes", 3, switches="no-cublas,no-nccl")
    assert [device for device, _ in route(answer)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert answer["logprobs"] == run(1)["logprobs"]
