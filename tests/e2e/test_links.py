"""A node's port, as strangers find it. `openssl s_client` is the independent TLS peer."""

import os
import random
import re
import resource
import select
import socket
import ssl
import struct
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from processes import (
    PATIENCE_S,
    Process,
    Reader,
    free_ports,
    resident_mb,
    running_node,
    write_cluster,
    write_key,
)

# A header of CAF's wire protocol: a message of 4 GiB for actor 1.
HUGE_FRAME = struct.pack(">BxxBIQQQ", 2, 0, 2**32 - 1, 0, 0, 1)
ASK = ("Count.", "--ignore-eos", "--temperature", 0, "--context", 256)


@pytest.fixture
def port():
    return free_ports(1)[0]


@pytest.fixture
def cluster(tmp_path, port):
    return write_cluster(tmp_path, {port: "cache_size = 0"})


@pytest.fixture
def node(troupe, cluster):
    with running_node(troupe, cluster, 0) as process:
        yield process


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_S)


def answer_to(port, payload):
    """All that the node says before it closes the connection."""
    answer = b""
    with connect(port) as stranger, suppress(ConnectionError):
        stranger.sendall(payload)
        while block := stranger.recv(4096):
            answer += block
    return answer


def key_in(folder):
    return write_key(folder).read_text().split(":")[1]


@contextmanager
def openssl(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["openssl", *map(str, arguments)], bufsize=0, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def client(port, key, *flags):
    keyed = ("-psk", key, "-psk_identity", "troupe")
    return openssl("s_client", "-quiet", "-connect", f"127.0.0.1:{port}", *keyed, *flags)


def hello(version):
    return struct.pack("<4sIQ16s", b"TRPH", version, 4000, os.urandom(16))


def version_of(peer):
    return struct.unpack("<I", Reader(peer.stdout.fileno()).until("TRPH(....)")[2])[0]


def cpu_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_strangers_are_dropped_while_a_stream_goes_on(troupe, smollm, cluster, node, port):
    expected = troupe("run", smollm, *ASK, "--max-tokens", 60, "--threads", 1).stdout
    with Process(troupe, "run", smollm, *ASK, "--max-tokens", 60, "--cluster", cluster) as run:
        silent = connect(port)
        said = run.output.until(r"\w")[0]
        noise = random.Random(1).randbytes
        for payload in (b"GET / HTTP/1.1\r\n\r\n", HUGE_FRAME, noise(9), noise(1 << 20)):
            # A TLS alert at most.
            assert len(answer_to(port, payload)) <= 7
        with client(port, "ab" * 32) as stranger:
            assert stranger.stdout.read() == b""
        node.log.until("dropped 127.0.0.1:.*another cluster key")
        with silent:
            assert silent.recv(1) == b""
        assert said + run.output.unread + run.stdout.read() == expected
        assert run.wait(PATIENCE_S) == 0
        assert b"cut off" not in run.stderr.read()


def test_only_tls_1_3_with_the_key_and_a_key_exchange_gets_in(node, port, tmp_path):
    with client(port, key_in(tmp_path), "-brief") as peer:
        Reader(peer.stderr.fileno()).until("TLSv1.3.*Temp Key: ")
        assert version_of(peer) > 0
    with client(port, key_in(tmp_path), "-tls1_2") as peer:
        assert peer.stdout.read() == b""
    anyone = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anyone.check_hostname, anyone.verify_mode = False, ssl.CERT_NONE
    with connect(port) as plain, pytest.raises(ssl.SSLError):
        anyone.wrap_socket(plain)


def test_a_server_with_a_certificate_but_no_key_is_refused(troupe, smollm, cluster, port, tmp_path):
    pem = tmp_path / "server.pem"
    request = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=127.0.0.1"]
    subprocess.run(["openssl", *request, "-keyout", pem, "-out", pem], check=True)
    with openssl("s_server", "-accept", f"127.0.0.1:{port}", "-cert", pem) as server:
        Reader(server.stdout.fileno()).until("ACCEPT")
        flags = ("--cluster", cluster, "--wait-for-nodes", 1)
        result = troupe("run", smollm, "Hi", *flags, env={"SSL_CERT_FILE": str(pem)}, check=False)
    assert b"TLS without a cluster key" in result.stderr


def test_a_wrong_key_is_named_on_both_sides(troupe, smollm, cluster, node, tmp_path_factory):
    other = write_key(tmp_path_factory.mktemp("other"))
    result = troupe("run", smollm, "Hi", "--cluster", cluster, "--key", other, check=False)
    assert result.returncode == 1
    assert re.search(b"node w0 .*another cluster key", result.stderr)
    node.log.until("another cluster key")


def test_a_node_names_another_protocol_version(node, port, tmp_path):
    with client(port, key_in(tmp_path)) as peer:
        version = version_of(peer)
        peer.stdin.write(hello(999))
        node.log.until(f"protocol version 999 and this program version {version}")
        peer.wait(PATIENCE_S)


def test_a_command_names_another_protocol_version(troupe, smollm, cluster, port, tmp_path):
    keyed = ("-nocert", "-psk", key_in(tmp_path), "-psk_identity", "troupe")
    with openssl("s_server", "-accept", f"127.0.0.1:{port}", *keyed) as server:
        said = Reader(server.stdout.fileno())
        said.until("ACCEPT")
        with Process(troupe, "run", smollm, "Hi", "--cluster", cluster) as run:
            said.until("TRPH")
            server.stdin.write(hello(999))
            run.log.until("node w0 .*protocol version 999")
            assert run.wait(PATIENCE_S) == 1


@pytest.mark.parametrize(
    ("frame", "reason"),
    [(HUGE_FRAME, "frame past the limit"), (b"\xff" * 4 + bytes(28), "malformed frame")],
    ids=["huge", "malformed"],
)
def test_a_bad_frame_is_dropped_even_with_the_key(node, port, tmp_path, frame, reason):
    with client(port, key_in(tmp_path)) as peer:
        peer.stdin.write(hello(version_of(peer)) + struct.pack("<8sQQQ", b"TRPJ", 1, 0, 0) + frame)
        node.log.until(reason)
        peer.wait(PATIENCE_S)
    assert resident_mb(node.pid) < 100


def test_every_process_has_another_id(troupe, cluster, port, tmp_path):
    ids = []
    for _ in range(2):
        with running_node(troupe, cluster, 0), client(port, key_in(tmp_path)) as peer:
            ids.append(Reader(peer.stdout.fileno()).until("TRPH.{12}(.{16})")[2])
    assert sum(one != other for one, other in zip(*ids, strict=True)) > 8


@pytest.mark.parametrize("descriptors", [1024, 40])
def test_a_flood_costs_little_and_locks_nobody_out(node, port, tmp_path, descriptors):
    resource.prlimit(node.pid, resource.RLIMIT_NOFILE, (descriptors, descriptors))
    with ExitStack() as stack:
        for _ in range(descriptors // 3 + 30):
            stack.enter_context(connect(port))
        with client(port, key_in(tmp_path)) as peer:
            assert version_of(peer) > 0
        assert len(os.listdir(f"/proc/{node.pid}/fd")) < 160
        before = cpu_s(node.pid)
        time.sleep(1)
        assert cpu_s(node.pid) - before < 0.2
    node.terminate()
    assert node.stderr.read().count(b"dropped") < 20


def test_a_client_that_trickles_is_dropped(node, port):
    with connect(port) as slow:
        # The start of a TLS record of 16 kB.
        slow.sendall(b"\x16\x03\x01\x40\x00")
        with suppress(ConnectionError):
            while not select.select([slow], [], [], 0.2)[0]:
                slow.sendall(b"\x01")
    node.log.until("did not finish the TLS handshake")


def test_local_nodes_inherit_no_descriptor(troupe, smollm, tmp_path):
    with open(tmp_path / "private", "w") as file:
        flags = ("--nodes", 1, "--threads", 1)
        with Process(troupe, "run", smollm, *ASK, *flags, pass_fds=[file.fileno()]) as run:
            held = Path(f"/proc/{run.worker_pids(1)[0]}/fd").iterdir()
            assert file.name not in map(os.path.realpath, held)


def test_the_key_of_local_nodes_is_not_on_show(troupe, smollm):
    with Process(troupe, "run", smollm, *ASK, "--nodes", 1, "--threads", 1) as run:
        worker = Path(f"/proc/{run.worker_pids(1)[0]}")
        assert b"troupe-key" not in (worker / "cmdline").read_bytes()
        assert (worker / "environ").read_bytes() == Path(f"/proc/{run.pid}/environ").read_bytes()
        assert os.readlink(worker / "fd/0").startswith("pipe:")
        assert (worker / "fd/0").read_bytes() == b""
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).iterdir())
