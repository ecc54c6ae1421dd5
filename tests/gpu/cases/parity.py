"""The CPU's cases against `transformers`, on the GPU."""

import pytest
import test_parity as on_cpu
from cpu_tiers import TIERS
from tiny_models import TINY_MODELS

every_model = pytest.mark.parametrize("name", TINY_MODELS)


@every_model
def test_scores(gpu, name):
    on_cpu.test_tiny_model_scores(gpu, name, TIERS[0])


@every_model
def test_greedy_tokens(gpu, name):
    on_cpu.test_tiny_model_greedy_tokens(gpu, name)


@every_model
def test_scores_far_into_the_context(gpu, name):
    on_cpu.test_tiny_model_scores_far_into_the_context(gpu, name)


@pytest.mark.parametrize("name", ["llama1", "qwen2-yarn"], ids=["F16", "F32"])
def test_wider_weights_are_not_rounded_to_bf16(gpu, tmp_path, name):
    on_cpu.test_wider_weights_are_not_rounded_to_bf16(gpu, tmp_path, name, TIERS[0])
