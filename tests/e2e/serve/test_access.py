"""Keys, origins and HTTPS."""

import ssl
import subprocess

import openai
import pytest

from .scripted_model import BYTEWISE

TEXT, BODY = "/v1/completions", {"prompt": "1"}
KEY = "a-test-key"
PAGE = "https://app.example"


@pytest.fixture(scope="module")
def tls_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


@pytest.fixture(scope="module")
def guarded(start, tls_files):
    certificate, key = tls_files
    flags = ("--tls-cert", certificate, "--tls-key", key, "--allow-origin", "https://App.example/")
    with start(*flags, key=KEY, tls=ssl.create_default_context(cafile=certificate)) as server:
        yield server


def test_https_serves_streams_and_large_bodies(guarded):
    chunks = guarded.complete("1", stream=True, user="u" * 500_000)
    assert "".join(chunk.choices[0].text for chunk in chunks) == BYTEWISE
    assert guarded.complete("z" * 9000, echo=True, logprobs=0).choices[0].text == "z" * 9016
    with guarded.socket() as plain:
        plain.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert not plain.recv(99).startswith(b"HTTP")


def test_all_but_health_needs_the_key(guarded):
    for given in ("", "Bearer ", f"Bearer {KEY}x", f"Bearer {KEY[:-1]}", f"Basic {KEY}"):
        headers = {"Authorization": given}
        for path in ("/status", "/metrics", "/v1/models", "/nowhere", "/health/../status"):
            assert guarded.fetch(path, headers=headers).status == 401
        assert guarded.fetch(TEXT, BODY, headers).status == 401
        assert guarded.fetch("/health", headers=headers).body == b'{"status":"ok"}'
    assert guarded.fetch(TEXT, BODY, {"Authorization": f"bearer  {KEY}"}).status == 200
    with pytest.raises(openai.AuthenticationError):
        guarded.client.with_options(api_key="wrong").models.list()
    assert KEY not in guarded.log()


def test_status_gives_the_key_and_checks_the_certificate(troupe, guarded, tls_files):
    trust = {"SSL_CERT_FILE": str(tls_files[0])}
    assert troupe.json("status", guarded.url, env=trust | {"TROUPE_API_KEY": KEY})["epoch"] == 1
    assert b"API key" in troupe("status", guarded.url, env=trust, check=False).stderr
    assert b"certificate" in troupe("status", guarded.url, "--api-key", KEY, check=False).stderr


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": PAGE, "Content-Type": "text/plain"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
    ],
)
def test_pages_of_other_origins_are_kept_out(scripted, headers):
    for request in ((TEXT, BODY), ("/status", None), (TEXT, None)):
        method = "OPTIONS" if request == (TEXT, None) else None
        response = scripted.fetch(*request, headers, method)
        assert response.status == 403
        assert "Access-Control-Allow-Origin" not in response.headers


def test_local_names_and_the_servers_own_origin_pass(scripted):
    for host in ("localhost", "LocalHost:8000", "[::1]:8000", "127.0.0.2"):
        assert scripted.fetch(TEXT, BODY, {"Host": host, "Origin": f"http://{host}"}).status == 200


def test_an_allowed_origin_gets_cors(guarded):
    asking = {
        "Origin": PAGE,
        "Authorization": "",
        "Access-Control-Request-Headers": "authorization",
    }
    preflight = guarded.fetch(TEXT, None, asking, "OPTIONS")
    assert preflight.status == 204
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization"
    response = guarded.fetch(TEXT, BODY | {"stream": True}, {"Origin": PAGE, "Host": "llm.example"})
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, PAGE)
    assert guarded.fetch(TEXT, BODY, {"Origin": PAGE + ".org"}).status == 403


def test_bad_flags_fail_before_the_model_is_read(troupe, scripted, tls_files, tmp_path):
    certificate, key = tls_files
    for flags, status, complaint in [
        (("--host", "0.0.0.0"), 2, "API key"),
        (("--host", "::"), 2, "API key"),
        (("--api-key", " "), 2, "blank"),
        (("--allow-origin", "app.example"), 2, "--allow-origin"),
        (("--tls-cert", key, "--tls-key", key), 1, "--tls-cert"),
        (("--tls-cert", certificate, "--tls-key", tmp_path / "none"), 1, "No such file"),
        ((), 1, "in use"),
    ]:
        command = ("serve", tmp_path, "--port", scripted.port, *flags)
        result = troupe(*command, env={"TROUPE_API_KEY": ""}, check=False)
        assert (result.returncode, complaint in result.stderr.decode()) == (status, True)
