"""Fixtures for the tests that drive the built `troupe` command as a user would."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from huggingface_hub import constants, hf_hub_download

REPOSITORY = Path(__file__).resolve().parents[1]
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "model.safetensors",
)


@dataclass(frozen=True)
class Troupe:
    """Runs the command. `env` is laid over this process's environment."""

    path: Path
    # These follow the arguments of every call.
    flags: tuple[str, ...] = ()

    def __call__(
        self,
        *args: object,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        check: bool = True,
        timeout: float = 300,
    ) -> subprocess.CompletedProcess[bytes]:
        result = subprocess.run(
            [self.path, *map(str, args), *self.flags],
            input=stdin,
            env={**os.environ, **(env or {})},
            capture_output=True,
            timeout=timeout,
            check=False,
        )
        if check:
            assert result.returncode == 0, result.stderr.decode(errors="replace")
        return result

    def json(self, *args: object, **options: Any) -> Any:
        """The parsed output of the command with --json."""
        return json.loads(self(*args, "--json", **options).stdout)


def private_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Keeps the weight caches of nodes out of the user's home, and out of other tests."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        # By default it follows XDG_CACHE_HOME too.
        patch.setenv("HF_HOME", constants.HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield
    shutil.rmtree(folder, ignore_errors=True)


cache_of_shared_fixtures = pytest.fixture(private_cache, scope="session", autouse=True)
cache_of_each_test = pytest.fixture(private_cache, autouse=True)


@pytest.fixture(scope="session")
def troupe() -> Troupe:
    path = Path(os.environ.get("TROUPE_BINARY", REPOSITORY / "build" / "troupe")).resolve()
    if not path.is_file():
        pytest.fail(f"{path} is missing: build it, or set TROUPE_BINARY", pytrace=False)
    return Troupe(path)


@pytest.fixture(scope="session")
def smollm() -> Path:
    """The folder of a real chat model, in the user's Hugging Face cache."""
    paths = [hf_hub_download(SMOLLM, name) for name in SMOLLM_FILES]
    return Path(paths[0]).parent
