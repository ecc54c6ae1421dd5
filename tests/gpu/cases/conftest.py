"""Fixtures for the cases that need a GPU. No file here is named so that pytest finds it unasked."""

from dataclasses import replace

import pytest
from tiny_models import edit_json, tiny_copy


@pytest.fixture(scope="session")
def gpu(troupe):
    """The command, which now fails where it would have fallen back on the CPU."""
    return replace(troupe, flags=("--device", "cuda:0"))


@pytest.fixture
def endless_model(tmp_path):
    """A tiny model whose context no card can hold."""
    model = tiny_copy("llama3", tmp_path)
    edit_json(model / "config.json", lambda config: config.update(max_position_embeddings=1 << 30))
    return model
