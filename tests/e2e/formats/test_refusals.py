"""A bad checkpoint or request gets a clear error, and leaves every file as it was."""

import os
import resource
import shutil
import signal
import subprocess
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from tiny_models import edit_json, tiny_checkpoint, token_ids

from formats.meta_models import LLAMA2, LLAMA3, TOKENS, files_under, shard_name

TENSOR = "layers.1.feed_forward.w2.weight"


@pytest.fixture
def refuses(troupe, tmp_path):
    """Checks `reshard` and, where no flags are at fault, `score`."""

    def check(source, cause, *flags):
        before = files_under(tmp_path)
        commands = [("reshard", source, tmp_path / "out", *flags)]
        if not flags:
            commands.append(("score", source, *token_ids(TOKENS[:3])))
        for command in commands:
            result = troupe(*command, check=False)
            assert (result.returncode, result.stdout) == (1, b""), result.stderr
            assert cause in result.stderr.decode().replace(str(tmp_path), "")
        assert files_under(tmp_path) == before

    return check


@pytest.fixture
def meta(tmp_path):
    return LLAMA3.save(tmp_path / "meta", 4)


@pytest.fixture
def ranks(troupe, tmp_path):
    troupe("reshard", tiny_checkpoint("mistral"), tmp_path / "ranks", "--shards", 2)
    return tmp_path / "ranks"


@pytest.mark.parametrize("gone", [[0], [1], [3], [2, 3], [1, 2, 3], [0, 1, 2, 3]], ids=str)
def test_missing_shard(refuses, meta, gone):
    for rank in gone:
        (meta / shard_name(rank)).unlink()
    refuses(meta, f"{shard_name(gone[0])} is missing")


@pytest.mark.parametrize(
    ("copy", "cause"),
    [(shard_name(2), "repeats"), ("consolidated.1.pth", "repeated"), (shard_name(4), "too many")],
)
def test_repeated_shard(refuses, meta, copy, cause):
    shutil.copy(meta / shard_name(1), meta / copy)
    refuses(meta, cause)


def test_swapped_shards(refuses, meta):
    for old, new in [(0, 9), (1, 0), (9, 1)]:
        (meta / shard_name(old)).rename(meta / shard_name(new))
    refuses(meta, "swapped")


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        (lambda shard: LLAMA3.shard(2, 4, seed=1), "different checkpoints"),
        (lambda shard: LLAMA3.shard(1, 2), shard_name(2)),
        (lambda shard: shard | {TENSOR: shard[TENSOR][:, 1:]}, TENSOR),
        (lambda shard: shard | {TENSOR: shard[TENSOR].float()}, TENSOR),
        (lambda shard: shard | {TENSOR: shard[TENSOR].to(torch.int8)}, "CharStorage"),
        (lambda shard: {k: v for k, v in shard.items() if k != TENSOR}, f"lacks tensor {TENSOR}"),
        (lambda shard: shard | {"extra": shard[TENSOR]}, "extra has no place"),
        (lambda shard: shard | {"step": 7}, '"step" is not a plain tensor'),
        (lambda shard: shard | {TENSOR: shard[TENSOR]._neg_view()}, "not a plain tensor"),
        (lambda shard: list(shard.values()), "more than tensors"),
    ],
)
def test_mismatched_shard(refuses, meta, tensors, cause):
    torch.save(tensors(LLAMA3.shard(2, 4)), meta / shard_name(2))
    refuses(meta, cause)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"n_layers": 3}, "layers.2."),
        ({"n_layers": 1}, "layers.1."),
        ({"n_kv_heads": 3}, "n_kv_heads"),
        ({"dim": None}, "dim"),
        ({"multiple_of": 256}, "feed_forward.w1"),
        ({"moe": {"num_experts": 8}}, "moe"),
    ],
    ids=str,
)
def test_bad_params(refuses, meta, change, cause):
    edit_json(meta / "params.json", lambda params: params.update(change))
    refuses(meta, cause)


def test_pickle_that_calls_a_function(refuses, meta, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    torch.save(LLAMA3.shard(1, 4) | {TENSOR: Call()}, meta / shard_name(1))
    refuses(meta, "posix.mkdir")


def _rezip(path, method=zipfile.ZIP_STORED, edit=lambda name, data: data):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w", method) as new:
        for name, data in members.items():
            new.writestr(name, edit(name, data))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: os.truncate(path, 50_000), "truncated"),
        (lambda path: path.write_text("<html>"), "not a PyTorch file"),
        (lambda path: torch.save({}, path, _use_new_zipfile_serialization=False), "1.6"),
        (lambda path: _rezip(path, zipfile.ZIP_DEFLATED), "compressed"),
        (lambda path: _rezip(path, edit=lambda n, d: d[:-2] if "/data/" in n else d), "storage"),
        (lambda path: _rezip(path, edit=lambda n, d: b"big" if d == b"little" else d), "endian"),
    ],
)
def test_damaged_shard(refuses, meta, spoil, cause):
    spoil(meta / shard_name(1))
    refuses(meta, cause)


def test_missing_or_repeated_rank(refuses, ranks):
    first, second = sorted(ranks.glob("rank-*"))
    second.unlink()
    refuses(ranks, second.name)
    shutil.copy(first, second)
    refuses(ranks, "its rank is 0, not 1")
    (ranks / "manifest.json").unlink()
    refuses(ranks, "manifest.json")


def test_rank_of_another_checkpoint(troupe, refuses, ranks, tmp_path):
    troupe("reshard", tiny_checkpoint("qwen2-windows"), tmp_path / "other", "--shards", 2)
    shutil.copy(tmp_path / "other" / "rank-01-of-02.safetensors", ranks)
    refuses(ranks, "its id is")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda manifest: manifest.update(version=2), "upgrade"),
        (lambda manifest: manifest.update(files=["../a", "b"]), "beside the manifest"),
        (lambda manifest: manifest["tensors"]["lm_head.weight"].update(axis=2), "axis"),
        (lambda manifest: manifest["tensors"]["lm_head.weight"].update(ends=[301]), "ends"),
        (lambda manifest: manifest["tensors"]["lm_head.weight"].update(shape=[302, 72]), "302"),
    ],
)
def test_bad_manifest(refuses, ranks, edit, cause):
    edit_json(ranks / "manifest.json", edit)
    refuses(ranks, cause)


def test_counts_that_a_format_cannot_hold(refuses, meta):
    refuses(meta, "possible are 1, 2, 4, 8,", "--shards", 3)
    refuses(meta, "possible are 1, 2, 4, 8,", "--shards", 16)
    refuses(meta, "possible are 1 to 8", "--shards", 9, "--format", "safetensors")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("qwen2", "q_proj.bias"),
        ("llama2-linear", "linear"),
        ("llama3", "head_dim"),
        ("qwen2-windows", "window"),
    ],
)
def test_models_that_meta_cannot_describe(refuses, name, cause):
    refuses(tiny_checkpoint(name), cause, "--format", "meta")


def test_nothing_is_overwritten(troupe, refuses, meta, tmp_path):
    out = tmp_path / "out"
    out.write_text("mine")
    refuses(meta, "exists", "--shards", 2)
    out.unlink()
    out.symlink_to(meta)
    refuses(meta, "exists", "--shards", 2)
    out.unlink()
    out.mkdir()
    troupe("reshard", meta, f"{out}/", "--shards", 2)
    refuses(meta, "exists", "--shards", 2)


@pytest.mark.parametrize("flags", [("--shards", 0), ("--format", "gguf")], ids=str)
def test_wrong_usage(troupe, tmp_path, flags):
    assert troupe("reshard", tmp_path, tmp_path / "out", *flags, check=False).returncode == 2


def test_disk_that_takes_no_more(troupe, tmp_path):
    source = LLAMA2.save(tmp_path / "meta")
    before = files_under(tmp_path)
    result = subprocess.run(
        [troupe.path, "reshard", source, tmp_path / "new" / "out", "--shards", "2"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        check=False,
    )
    assert result.returncode == 1
    assert b"cannot write" in result.stderr
    assert files_under(tmp_path) == before


def _has_written(pid: int) -> bool:
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/io").read_text().split()[3]) > 10_000_000
    return False


def _status_after_signal(command: list, number: int) -> int:
    """The process runs in short turns, and gets the signal once it has written some."""
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        is_signalled = False
        while not is_signalled and process.poll() is None:
            process.send_signal(signal.SIGSTOP)
            if is_signalled := _has_written(process.pid):
                process.send_signal(number)
            process.send_signal(signal.SIGCONT)
            time.sleep(0.001)
        return process.wait()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 1)])
def test_kill_midway(troupe, smollm, tmp_path, number, status):
    command = [troupe.path, "reshard", smollm, tmp_path / "out", "--shards", "3"]
    for _ in range(10):
        if ended := _status_after_signal(command, number):
            break
        # On a busy machine it may have finished first.
        shutil.rmtree(tmp_path / "out")
    assert ended == status
    assert not list(tmp_path.iterdir())
