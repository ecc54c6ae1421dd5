"""`troupe init`, and nodes that start from what it writes."""

import socket
import tomllib

import pytest
from processes import PATIENCE_S, Process, free_ports, write_cluster, write_key


def addresses_in(folder):
    return [
        each["address"] for each in tomllib.loads((folder / "cluster.toml").read_text())["node"]
    ]


def test_what_init_writes_runs_a_model(troupe, smollm, tmp_path):
    folder = tmp_path / "my cluster"
    steps = troupe("init", f"localhost:{free_ports(1)[0]}", "--dir", folder).stdout.decode()
    cluster, key = folder / "cluster.toml", folder / "cluster.key"
    assert f"troupe node --config '{cluster}' --name node1" in steps
    assert key.stat().st_mode & 0o777 == 0o600
    assert key.read_text().split(":")[1] not in steps + cluster.read_text()
    with Process(troupe, "node", "--config", cluster, "--name", "node1", "--cache-size", 0) as node:
        node.output.until("listening on 127.0.0.1")
        key.write_bytes(b"\xef\xbb\xbf" + key.read_bytes().replace(b"\n", b"\r\n"))
        assert troupe("run", smollm, "Hi", "--max-tokens", 1, "--cluster", cluster).stdout
        node.terminate()
        assert node.wait(PATIENCE_S) == 0


def test_hosts_get_ports(troupe, tmp_path):
    troupe("init", "--dir", tmp_path / "none")
    assert addresses_in(tmp_path / "none") == ["127.0.0.1:7001", "127.0.0.1:7002"]
    troupe("init", "a", "A", "b:9", "fd00::1", "[fd00::2]", "[fd00::3]:9", "--dir", tmp_path)
    expected = "a:7001 a:7002 b:9 [fd00::1]:7001 [fd00::2]:7001 [fd00::3]:9"
    assert addresses_in(tmp_path) == expected.split()
    assert (tmp_path / "cluster.key").read_text() != (tmp_path / "none/cluster.key").read_text()


@pytest.mark.parametrize("hosts", [['a"b'], ["a:0"], ["0.0.0.0"], ["a:1", "a:1"]])
def test_a_bad_host_writes_nothing(troupe, tmp_path, hosts):
    assert troupe("init", *hosts, "--dir", tmp_path, check=False).returncode == 2
    assert not list(tmp_path.iterdir())


def test_init_adds_a_missing_key_and_overwrites_nothing(troupe, tmp_path):
    cluster = write_cluster(tmp_path, {7001: ""})
    text, key = cluster.read_text(), tmp_path / "cluster.key"
    key.unlink()
    refused = troupe("node", "--config", cluster, "--name", "w0", check=False)
    assert f"`troupe init --dir {tmp_path}`".encode() in refused.stderr
    assert b"--name w0" in troupe("init", "--dir", tmp_path).stdout
    secret = key.read_text()
    for hosts in ([], ["box"]):
        assert b"already" in troupe("init", *hosts, "--dir", tmp_path, check=False).stderr
    assert (cluster.read_text(), key.read_text()) == (text, secret)


def test_a_node_needs_a_private_key_and_a_free_port(troupe, tmp_path):
    def refusal(address):
        result = troupe("node", "--listen", address, "--key", tmp_path / "cluster.key", check=False)
        assert result.returncode == 1
        return result.stderr.decode()

    assert "there is no cluster key" in refusal("127.0.0.1:0")
    write_key(tmp_path).chmod(0o644)
    assert "chmod 600" in refusal("127.0.0.1:0")
    write_key(tmp_path).chmod(0o600)
    assert "this machine has no such address" in refusal("192.0.2.1:0")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"cannot listen on {address}: the port is in use" in refusal(address)


@pytest.mark.parametrize("host", ["box.invalid", "192.0.2.1"])
def test_a_node_known_by_a_name_or_a_foreign_address_listens_everywhere(troupe, tmp_path, host):
    port = free_ports(1)[0]
    troupe("init", f"{host}:{port}", "--dir", tmp_path)
    with Process(troupe, "node", "--config", tmp_path / "cluster.toml", "--name", "node1") as node:
        node.output.until(rf"listening on \[::\]:{port}")
        socket.create_connection(("127.0.0.1", port)).close()
