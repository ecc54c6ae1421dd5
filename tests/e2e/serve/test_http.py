"""The protocol, its limits, and clients that stall or leave."""

import json
import resource
import socket
import threading
from contextlib import ExitStack

import openai
import pytest
from processes import eventually

from .scripted_model import BYTEWISE, ENDLESS

TEXT = "/v1/completions"
BODY = b'{"prompt": "1"}'
POST = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n"
WHOLE = POST + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)


def read_response(file):
    status = int(file.readline().split()[1])
    headers = dict(line.lower().split(b": ", 1) for line in iter(file.readline, b"\r\n"))
    return status, file.read(int(headers.get(b"content-length", 0)))


def assert_answer(file):
    status, body = read_response(file)
    assert (status, json.loads(body)["choices"][0]["text"]) == (200, BYTEWISE)


@pytest.fixture(scope="module")
def strict(start):
    with start("--client-timeout", 2, "--max-requests", 4) as server:
        yield server


def test_one_connection_takes_requests_in_any_pieces(scripted):
    chunked = POST + b"Transfer-Encoding: chunked\r\n\r\n"
    chunked += b"5\r\n%s\r\na;x=y\r\n%s\r\n0\r\nTrailer: 1\r\n\r\n" % (BODY[:5], BODY[5:])
    with scripted.socket() as client, client.makefile("rb") as file:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in chunked:
            client.sendall(bytes([byte]))
        assert_answer(file)
        client.sendall(WHOLE + b"\r\n" + chunked + WHOLE)
        for _ in range(3):
            assert_answer(file)
        client.sendall(POST + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(BODY))
        assert read_response(file) == (100, b"")
        client.sendall(BODY)
        assert_answer(file)


def test_http_1_0_gets_a_stream_without_chunks(scripted):
    body = b'{"prompt": "1", "stream": true}'
    with scripted.socket() as client, client.makefile("rb") as file:
        client.sendall(b"POST /v1/completions HTTP/1.0\r\nContent-Length: 31\r\n\r\n" + body)
        events = file.read().partition(b"\r\n\r\n")[2].decode().split("\n\n")
    assert events[-2:] == ["data: [DONE]", ""]
    assert "".join(json.loads(each[6:])["choices"][0]["text"] for each in events[:-2]) == BYTEWISE


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (b"\x16\x03\x01 nonsense\r\n\r\n", 400),
        (b"GET /health HTTP/1.1\r\n\r\n", 400),
        (b"GET /nowhere HTTP/1.1\r\nHost: localhost\r\n\r\n", 404),
        (b"GET /v1/completions HTTP/1.1\r\nHost: localhost\r\n\r\n", 405),
        (POST + b"Content-Length: -1\r\n\r\n", 400),
        (POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400),
        (POST + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (POST + b"Transfer-Encoding: gzip\r\n\r\n", 400),
        (POST + b"Content-Encoding: gzip\r\n\r\n", 415),
        (POST + b"Content-Length: 99999999999\r\n\r\n", 413),
        (POST + b"Transfer-Encoding: chunked\r\n\r\nffffffff\r\n", 413),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n1;" + b"x" * 99_000, 431),
        (POST + b"A: b\r\n" * 20_000, 431),
    ],
    ids=range(13),
)
def test_bad_http_is_refused(scripted, sent, expected):
    with scripted.socket() as client, client.makefile("rb") as file:
        client.sendall(sent)
        status, body = read_response(file)
    assert (status, json.loads(body)["error"]["type"]) == (expected, "invalid_request_error")


def test_a_client_that_sends_too_much_still_hears_why(scripted):
    with pytest.raises(openai.APIStatusError, match="16 MiB") as refusal:
        scripted.complete("1" * 20_000_000)
    assert refusal.value.status_code == 413


@pytest.mark.parametrize("opening", [POST + b"A: ", POST + b"Content-Length: 9999999\r\n\r\n"])
def test_a_slow_client_gets_408_while_others_are_served(strict, opening):
    with strict.socket() as client, client.makefile("rb") as file:
        client.sendall(opening)
        answered = threading.Event()

        def trickle():
            while not answered.wait(0.1):
                client.sendall(b" ")

        trickler = threading.Thread(target=trickle)
        trickler.start()
        try:
            assert strict.complete("1").choices[0].text == BYTEWISE
            assert read_response(file)[0] == 408
        finally:
            answered.set()
            trickler.join()


def test_a_silent_client_is_dropped(strict):
    with strict.socket() as client:
        assert client.recv(1) == b""


def is_reset(client):
    try:
        client.sendall(b"\r\n")
    except ConnectionError:
        return True
    return False


def test_a_client_that_does_not_read_is_dropped(strict):
    body = {"prompt": [ord(ENDLESS)] * 6000, "echo": True, "logprobs": 20, "n": 4, "stream": True}
    connection = strict.send(TEXT, body)
    eventually(lambda: is_reset(connection.sock))
    strict.await_status(running=0, waiting=0, kv_pages_used=0)
    connection.close()


def test_a_full_queue_gives_503_until_there_is_room(strict):
    with strict.frozen():
        first = strict.send(TEXT, {"prompt": "1", "n": 3})
        eventually(lambda: strict.status()["running"] + strict.status()["waiting"] == 3)
        response = strict.fetch(TEXT, {"prompt": "1", "n": 2})
        assert (response.status, response.headers["Retry-After"]) == (503, "1")
        assert json.loads(response.body)["error"]["code"] == "queue_full"
        assert strict.fetch("/health").status == 200
    assert first.getresponse().status == 200
    assert len(strict.complete("1", n=4).choices) == 4


def test_idle_clients_cannot_use_up_the_files(start):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (160, 160))

    with start(preexec_fn=limit) as server, ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(server.socket())
        assert server.complete("1").choices[0].text == BYTEWISE


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_frees_pages_without_another_step(real, stream):
    def send(token, length):
        body = {"prompt": [token] * length, "max_tokens": 500, "ignore_eos": True, "stream": stream}
        return real.send(TEXT, body)

    generated = real.metric("troupe_completion_tokens_total")
    decoding = send(200 + stream, 1)
    eventually(lambda: real.metric("troupe_completion_tokens_total") > generated)
    with real.frozen():
        prefilling = send(300 + stream, 500)
        real.await_status(running=2)
        queued = send(400 + stream, 500)
        real.await_status(running=2, waiting=1)
        steps = real.status()["steps"]
        queued.close()
        real.await_status(running=2, waiting=0)
        prefilling.close()
        real.await_status(running=1)
        decoding.close()
        real.await_status(running=0, waiting=0, kv_pages_used=0)
    assert real.status()["steps"] <= steps + 2
    assert real.complete("Still", max_tokens=1).usage.completion_tokens == 1
