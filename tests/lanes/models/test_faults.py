import socket
from dataclasses import replace

import pytest

from lanes.models import Failure, RetryPolicy, tokens_in
from lanes.models.faults import Fault
from lanes.models.retries import wait_asked_s
from oplog import History, Prompt, Settings, Usage
from oplog.providers import ModelSpec, Tuning
from tests.lanes.models.server import (
    CLAUDE,
    DONE,
    GPT,
    HASTY,
    HELLO,
    MODEL,
    MODELS,
    PREAMBLE,
    Answer,
    Retries,
    ask,
    block,
    delta,
    event,
    messages_end,
    messages_start,
    refuses,
    responses_end,
    says,
    speaks,
)

HALF = delta(tool_calls=[{"id": "x", "function": {"name": "bash", "arguments": '{"command": "rm'}}])
PASSING = {
    "429": refuses(429, {"error": {"message": "Too many tokens: maximum context length a minute"}}),
    "500 with no body": refuses(500),
    "529": refuses(529, "<html>Overloaded</html>"),
    "told to retry": refuses(400, headers={"x-should-retry": "true"}),
    "dropped after the finish": Answer([HALF, delta("tool_calls")], then="drop"),
    "ended early": Answer([HALF]),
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
    retries = Retries()
    reply = (await ask(on_retry=retries)).reply
    assert (reply.text, reply.calls, len(retries)) == ("Hi", (), 1)
    assert server.bodies[0] == server.bodies[1]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (refuses(401), "unauthorized"),
        (refuses(400, [{"error": {"message": "API key not valid."}}]), "unauthorized"),
        (refuses(402), "quota"),
        (
            refuses(
                429, {"error": {"type": "rate_limit_error", "message": "You reached your API usage limits"}}
            ),
            "quota",
        ),
        (refuses(429, {"error": {"message": "Request too large for gpt-5 on tokens per min"}}), "overflow"),
        (
            refuses(
                400, {"error": {"message": "input length and `max_tokens` exceed context limit: 9 + 9 > 9"}}
            ),
            "overflow",
        ),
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
    assert words in (await ask(RetryPolicy(attempts_max=1, **{deadline: 0.05}))).detail


@pytest.mark.parametrize("then", ["hang", "drop"])
async def test_a_whole_reply_stands_whatever_becomes_of_its_connection(server, then):
    server.script(replace(says("Hi"), then=then))
    assert ((await ask()).reply.text, len(server.bodies)) == ("Hi", 1)


async def test_a_server_that_was_never_there_is_given_up_early(monkeypatch):
    retries = Retries()
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{unheard.getsockname()[1]}")
        patience = RetryPolicy(first_wait_s=0.001, connect_s=0.2)
        failure = await ask(patience, on_retry=retries)
    assert (failure.cause, len(retries)) == ("unavailable", 2)
    assert "could not connect" in failure.detail


async def test_no_key_is_ever_shown(server, monkeypatch):
    key = "sk-" + "secret" * 8
    monkeypatch.setenv("OPENAI_API_KEY", key)
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://me:hunter2@{server.host}")
    server.script(refuses(500, "x" * 270 + key), refuses(401, {"error": f"Bad: {key}, hunter2"}))
    retries = Retries()
    failure = await ask(on_retry=retries)
    assert (
        failure.detail == f"{server.host} refused access (HTTP 401: Bad: [key], [key]). Check OPENAI_API_KEY."
    )
    assert [retry.fault for retry in retries] == ["HTTP 500: " + "x" * 270 + "[key]"]


async def test_retry_after_is_obeyed(server):
    server.script(refuses(429, headers={"retry-after-ms": "20"}), says())
    retries = Retries()
    await ask(on_retry=retries)
    assert [retry.wait_s for retry in retries] == [pytest.approx(0.0205, abs=0.0005)]


def test_retry_after_in_each_form():
    def asked_s(headers, text=""):
        return wait_asked_s(Fault("unavailable", text, headers))

    words = ["Please try again in 1.5s.", "try again in 20ms", "Try again in 1m30s", "retry after 3 seconds"]
    assert [asked_s({}, text) for text in words] == [1.5, 0.02, 90, 3]
    forms = ["2", "1.5", "-1", "nan", "soon", "Thu, 01 Jan 1970 00:00:00 GMT"]
    assert [asked_s({"retry-after": form}) for form in forms] == [2, 1.5, 0, 0, 0, 0]
    assert asked_s({"retry-after": "Fri, 01 Jan 2999 00:00:00 GMT"}) > 86400


def test_waits_double_up_to_a_limit_with_jitter():
    for attempts, limit_s in enumerate([0.5, 1, 2, 4, 8, 16, 30], 1):
        waits = {RetryPolicy().wait_s(attempts) for _ in range(20)}
        assert limit_s / 2 <= min(waits) < max(waits) <= limit_s


async def test_the_users_timeout_bounds_a_silence(clock, server):
    server.script(Answer([HALF], then="hang"))
    failure = await ask(settings=Settings(request=Tuning(timeout_s=40)))
    assert "nothing came for 40 s" in failure.detail


async def test_a_failed_attempt_costs_what_it_had_used(server):
    text = block(0, {"type": "text"}, {"type": "text_delta", "text": "x" * 350})
    overloaded = event({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    begun = Answer([messages_start(input_tokens=1000, output_tokens=1), text, overloaded])
    server.script(refuses(529), Answer([overloaded]), begun)
    retries = Retries()
    failure = await ask(model=CLAUDE, on_retry=retries)
    assert [retry.usage for retry in retries] == [Usage(), Usage()]
    assert failure.usage == Usage(input=1000, output=100, usd=0.0045)
    server.script(Answer([HALF]))
    assert (await ask()).usage == Usage(input=tokens_in(PREAMBLE, HELLO), output=5)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("insufficient_quota", "quota"),
        ("context_length_exceeded", "overflow"),
        ("rate_limit_exceeded", "unavailable"),
        ("invalid_prompt", "rejected"),
    ],
)
async def test_a_response_that_failed_says_why(server, code, cause):
    server.script(Answer([responses_end("failed", error={"code": code, "message": "No"})]))
    failure = await ask(model=GPT)
    assert (failure.cause, failure.usage) == (cause, Usage())


async def test_overflow_is_recognised_when_the_server_keeps_quiet(server):
    server.script(Answer([messages_start(input_tokens=9), messages_end("model_context_window_exceeded")]))
    assert (await ask(model=CLAUDE)).cause == "overflow"
    server.script(Answer([responses_end("incomplete", incomplete_details={"reason": "max_output_tokens"})]))
    assert (await ask(model=GPT)).cause == "overflow"

    server.script(Answer([delta("stop", content="Hi"), event({"usage": {"prompt_tokens": 4096}}), DONE]))
    failure = await ask(settings=Settings(models={MODEL: ModelSpec(window=4000)}))
    assert (failure.cause, failure.usage.input) == ("overflow", 4096)
    fitting, cut = (History().then(Prompt(text="word " * words)) for words in (4000, 20_000))
    assert (await ask(model="ollama/qwen3", history=fitting)).reply.text == "Hi"
    assert (await ask(model="ollama/qwen3", history=cut)).cause == "overflow"


@pytest.mark.parametrize("protocol", MODELS)
async def test_half_a_character_is_no_fault(server, protocol):
    server.script(speaks(protocol, "a\ud800b", "\ud83d", "\ude00c"))
    shown = []
    reply = (await ask(model=MODELS[protocol], on_text=shown.append)).reply
    assert (reply.text, "".join(shown), len(server.bodies)) == ("a\ufffdb😀c", "a\ufffdb😀c", 1)
    assert "😀" in reply.model_dump_json()
