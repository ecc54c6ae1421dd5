"""The weight cache on real disks."""

import os
import shutil

from processes import PATIENCE_S, eventually

from faults.streams import Streams


def restart(site):
    """Stops everything in good order and starts it again. Returns the bytes that nodes received."""
    site.server.kill()
    for node in site.nodes:
        node.process.terminate()
        assert node.process.wait(PATIENCE_S) == 0
    before = sum(node.host.received_bytes() for node in site.nodes)
    site.start()
    return sum(node.host.received_bytes() for node in site.nodes) - before


def await_saved(site):
    weight_bytes = sum(shard["weight_bytes"] for shard in site.status()["shards"])

    def is_saved():
        cached_bytes = sum(path.stat().st_size for path in site.folder.glob("*/*.tensor"))
        return cached_bytes > 0.99 * weight_bytes and not any(site.folder.glob("*/*.partial"))

    eventually(is_saved)


def test_a_warm_restart_of_a_real_model_sends_almost_nothing(make_site, smollm):
    site = make_site(smollm)
    site.start()
    cold = Streams(site, 2).finish()
    await_saved(site)
    assert restart(site) < (smollm / "model.safetensors").stat().st_size / 1000
    assert Streams(site, 2).finish() == cold


def test_damaged_entries_change_no_answer(site, undisturbed):
    site.start()
    await_saved(site)
    for index, path in enumerate(sorted(site.folder.glob("*/*.tensor"))):
        size = path.stat().st_size
        if index % 3 == 0:
            path.write_bytes(bytes(size))
        elif index % 3 == 1:
            os.truncate(path, size // 2)
    restart(site)
    assert Streams(site).finish() == undisturbed
    assert all("is damaged" in node.log() for node in site.nodes)


def test_a_checkpoint_changed_under_the_same_size_and_date_is_noticed(
    make_site, small_model, undisturbed, tmp_path
):
    model = shutil.copytree(small_model, tmp_path / "model")
    file = model / "model.safetensors"
    true_bytes, date_ns = file.read_bytes(), file.stat().st_mtime_ns
    site = make_site(model)

    def write(contents):
        file.write_bytes(contents)
        os.utime(file, ns=(date_ns, date_ns))

    write(true_bytes[:-200_000] + bytes(200_000))
    site.start()
    assert Streams(site).finish() != undisturbed
    await_saved(site)
    site.server.kill()
    write(true_bytes)
    assert restart(site) < len(true_bytes) / 10
    assert Streams(site).finish() == undisturbed


def test_a_full_or_read_only_disk_changes_no_answer(site, undisturbed):
    disks = ("size=1m", "ro", "size=64m,nr_inodes=9")
    for node, options in zip(site.nodes, disks, strict=True):
        folder = site.folder / node.name
        folder.mkdir()
        script = f'mount -t tmpfs -o {options} disk "$0" && exec "$@"'
        node.start(wrapper=("unshare", "--mount", "sh", "-c", script, folder))
    site.server.start()
    site.await_service(site.nodes)
    assert Streams(site).finish() == undisturbed
    assert site.nodes[1].log().count("Read-only file system") == 1
    assert site.nodes[2].log().count("No space left") == 1
