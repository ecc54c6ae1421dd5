import shutil
import warnings

import pytest
from serving import Server

from .scripted_model import TEMPLATE, write_scripted_model

TWO_NODES = ("--nodes", 2, "--threads", 1, "--node-timeout", 600)


@pytest.fixture(autouse=True)
def allow_text_completions():
    """The package warns of every one."""
    warnings.filterwarnings("ignore", "deprecated$", DeprecationWarning)


@pytest.fixture(scope="package")
def scripted_model(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("scripted"))


@pytest.fixture(scope="package")
def start(troupe, scripted_model):
    """Starts a server of the scripted model."""
    return lambda *flags, **options: Server(troupe, scripted_model, *TWO_NODES, *flags, **options)


@pytest.fixture(scope="package")
def scripted(start):
    with start("--model-name", "tests/Scripted") as server:
        yield server


@pytest.fixture(scope="package")
def real(troupe, smollm):
    """Its cache is so small that a few requests fill it."""
    with Server(troupe, smollm, *TWO_NODES, "--context", 512, "--kv-tokens", 1024) as server:
        yield server


@pytest.fixture(scope="package")
def real_with_tools(troupe, smollm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("with-tools")
    for file in smollm.iterdir():
        (folder / file.name).symlink_to(file)
    shutil.copy(TEMPLATE, folder / "chat_template.jinja")
    with Server(troupe, folder, *TWO_NODES, "--context", 1024, "--kv-tokens", 2048) as server:
        yield server
