import socket
from dataclasses import replace

import pytest

from lanes.models import Failure, Patience
from lanes.models.faults import Fault
from lanes.models.retries import retry_after_s
from tests.lanes.models.server import DONE, HASTY, Answer, ask, delta, event, refuses, says

HALF = delta(tool_calls=[{"id": "x", "function": {"name": "bash", "arguments": '{"command": "rm'}}])
PASSING = {
    "429": refuses(429, {"error": {"message": "Too many tokens: maximum context length a minute"}}),
    "500 with no body": refuses(500),
    "529": refuses(529, "<html>Overloaded</html>"),
    "told to retry": refuses(400, headers={"x-should-retry": "true"}),
    "no terminal marker": Answer([HALF, delta("tool_calls")]),
    "no finish": Answer([HALF, DONE]),
    "finish in error": Answer([HALF, delta("error"), DONE]),
    "dropped": Answer([HALF], then="drop"),
    "error in the stream": Answer([HALF, event({"error": {"code": 502, "message": "Upstream"}}), DONE]),
    "error as the body": refuses(200, {"error": {"code": 503}}),
    "not JSON": Answer([b"data: {oops\n\n"]),
    "another shape": Answer([event({"choices": [7]})]),
}


@pytest.mark.parametrize("fault", PASSING)
async def test_a_passing_fault_is_retried_and_leaves_nothing_behind(server, fault):
    server.script(PASSING[fault], says("Hi"))
    retries = []
    reply = (await ask(on_retry=lambda *retry: retries.append(retry))).reply
    assert (reply.text, reply.calls, len(retries)) == ("Hi", (), 1)
    assert server.bodies[0] == server.bodies[1]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (refuses(401), "unauthorized"),
        (refuses(400, [{"error": {"message": "API key not valid."}}]), "unauthorized"),
        (refuses(402), "quota"),
        (refuses(429, {"error": {"code": "insufficient_quota"}}), "quota"),
        (refuses(400, {"error": {"code": "context_length_exceeded"}}), "overflow"),
        (refuses(500, {"error": "prompt too long"}), "overflow"),
        (Answer([delta("length"), DONE]), "overflow"),
        (refuses(404, {"detail": "Not Found"}), "rejected"),
        (refuses(307, headers={"location": "/elsewhere"}), "rejected"),
        (refuses(200, "<html>", {"content-type": "text/html"}), "rejected"),
        (refuses(429, headers={"retry-after": "86400"}), "unavailable"),
    ],
)
async def test_what_waiting_cannot_mend_is_sent_once(server, answer, cause):
    server.script(answer)
    assert ((await ask()).cause, len(server.bodies)) == (cause, 1)


async def test_retries_are_bounded(server):
    server.script(refuses(503, {"error": {"message": "Loading\nmodel."}}))
    assert await ask() == Failure(
        "unavailable",
        f"{server.host} is unavailable (HTTP 503: Loading model). "
        "Check OPENAI_BASE_URL and the server, then try again.",
    )
    assert len(server.bodies) == HASTY.attempts_max


@pytest.mark.parametrize(
    ("then", "deadline", "words"),
    [("hang", "stall_s", "nothing came for 0.05 s"), ("ping", "attempt_s", "took more than 0.05 s")],
)
async def test_a_stalled_stream_is_given_up(server, then, deadline, words):
    server.script(Answer([HALF], then=then))
    assert words in (await ask(Patience(attempts_max=1, **{deadline: 0.05}))).detail


@pytest.mark.parametrize("then", ["hang", "drop"])
async def test_a_whole_reply_stands_whatever_becomes_of_its_connection(server, then):
    server.script(replace(says("Hi"), then=then))
    assert ((await ask()).reply.text, len(server.bodies)) == ("Hi", 1)


async def test_a_server_that_was_never_there_is_given_up_early(monkeypatch):
    retries = []
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{unheard.getsockname()[1]}")
        patience = Patience(first_wait_s=0.001, connect_s=0.2)
        failure = await ask(patience, on_retry=lambda *retry: retries.append(retry))
    assert (failure.cause, len(retries)) == ("unavailable", 2)
    assert "could not connect" in failure.detail


async def test_no_key_is_ever_shown(server, monkeypatch):
    key = "sk-" + "secret" * 8
    monkeypatch.setenv("OPENAI_API_KEY", key)
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://me:hunter2@{server.host}")
    server.script(refuses(500, "x" * 270 + key), refuses(401, {"error": f"Bad: {key}, hunter2"}))
    retries = []
    failure = await ask(on_retry=lambda text, _: retries.append(text))
    assert (
        failure.detail == f"{server.host} refused access (HTTP 401: Bad: [key], [key]). Check OPENAI_API_KEY."
    )
    assert retries == ["HTTP 500: " + "x" * 270 + "[key]"]


async def test_retry_after_is_obeyed(server):
    server.script(refuses(429, headers={"retry-after-ms": "20"}), says())
    waits = []
    await ask(on_retry=lambda _, wait_s: waits.append(wait_s))
    assert waits == [pytest.approx(0.0205, abs=0.0005)]


def test_retry_after_in_each_form():
    forms = ["2", "1.5", "-1", "nan", "soon", "Thu, 01 Jan 1970 00:00:00 GMT"]
    assert [retry_after_s({"retry-after": form}) for form in forms] == [2, 1.5, 0, 0, 0, 0]
    assert retry_after_s({"retry-after": "Fri, 01 Jan 2999 00:00:00 GMT"}) > 86400


def test_waits_double_up_to_a_limit_with_jitter():
    for attempts, limit_s in enumerate([0.5, 1, 2, 4, 8, 16, 30], 1):
        waits = {Patience().wait_s(Fault("unavailable", ""), attempts) for _ in range(20)}
        assert limit_s / 2 <= min(waits) < max(waits) <= limit_s
