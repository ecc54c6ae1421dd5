"""`troupe run` as people use it: streamed, with stop strings, and as a chat on a terminal."""

import json
import os
import pty
import signal

import pytest
from processes import PATIENCE_S, Process, Reader

QUESTION = "Why is the sky blue?"


def test_two_nodes_stream_a_sensible_answer(troupe, smollm):
    arguments = ("run", smollm, QUESTION, "--temperature", 0, "--max-tokens", 30)
    streamed = troupe(*arguments, "--nodes", 2)
    assert b"scattering" in streamed.stdout
    assert streamed.stdout.decode() == troupe.json(*arguments)["text"] + "\n"
    assert b"tok/s" in streamed.stderr.splitlines()[-1]
    assert b"GB/s" in streamed.stderr.splitlines()[-1]


def test_the_answer_ends_before_a_stop_string(troupe, smollm):
    arguments = ("run", smollm, "--max-tokens", 30)
    whole = troupe.json(*arguments, QUESTION)
    stopped = troupe.json(*arguments, "--stop", "cause of", "--stop", "zzz", QUESTION)
    assert whole["finish_reason"] == "length"
    assert stopped["finish_reason"] == "stop"
    assert stopped["text"] == whole["text"].split("cause of")[0] != whole["text"]


def test_leaving_with_a_step_in_flight_is_clean(troupe, smollm):
    # Scrambling freed memory turns a late use of it into a crash.
    scrambled = {"GLIBC_TUNABLES": "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0"}
    for _ in range(5):
        result = troupe("run", smollm, QUESTION, "--stop", "sky", "--threads", 1, env=scrambled)
        assert result.stdout == b"The \n"


def test_the_prompt_is_the_templated_chat_or_the_raw_text(troupe, smollm):
    def prompt(*flags):
        result = troupe.json("run", smollm, "-", "--max-tokens", 1, *flags, stdin=b"Hi\n")
        return result["prompt_tokens"]

    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi\n"}]
    chat = troupe.json("tokenize", smollm, json.dumps(messages), "--chat")
    assert prompt("--system", "Be brief.") == chat["tokens"]
    assert prompt("--raw") == troupe.json("tokenize", smollm, "Hi\n")["tokens"]


def test_a_chat_remembers_until_it_is_cleared_and_survives_ctrl_c(troupe, smollm):
    terminal, child = pty.openpty()
    screen = Reader(terminal)

    def ask(line):
        os.write(terminal, line.encode() + b"\n")
        answer = screen.until(r"prompt: (\d+) tokens")
        screen.until("\n> ")
        return answer[1], int(answer[2])

    flags = ("--max-tokens", 200, "--nodes", 2)
    with Process(troupe, "run", smollm, *flags, stdin=child, stdout=child, stderr=child) as chat:
        screen.until("\n> ")
        first = ask("What is the capital of France?")
        assert b"Paris" in first[0]

        os.write(terminal, b"Write a very long story.\n")
        screen.until(r"story\.\r\n\w")
        chat.send_signal(signal.SIGINT)
        screen.until("\n> ")
        assert ask("What is the capital of France?")[1] > 2 * first[1]

        os.write(terminal, b"word " * 1000 + b"\n")
        screen.until("has cut that line")

        screen.until("\n> ")
        os.write(terminal, b"/clear\n")
        screen.until("\n> ")
        assert ask("What is the capital of France?") == first
        os.write(terminal, b"\x04")
        assert chat.wait(PATIENCE_S) == 0
    os.close(terminal)
    os.close(child)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((), "command"),
        (("run",), "MODEL"),
        (("run", "model", "Hi", "--temprature", "1"), "--temprature"),
        (("run", "model", "Hi", "--top-p", "2"), "--top-p"),
        (("run", "model", "Hi", "--max-tokens", "-1"), "--max-tokens"),
        (("run", "model", "Hi", "--nodes", "2", "--cluster", "file"), "--cluster"),
        (("score", "model", "--token-ids", "1,x"), "--token-ids"),
        (("node",), "--listen"),
    ],
)
def test_wrong_usage_has_status_2(troupe, arguments, named):
    result = troupe(*arguments, check=False)
    assert result.returncode == 2
    assert named.encode() in result.stderr
