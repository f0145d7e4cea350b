import socket
from dataclasses import replace

import pytest

from lanes.models import Failure, RetryPolicy, tokens_in
from lanes.models.errors import ProviderError
from lanes.models.retries import retry_after_s
from oplog import History, Prompt, Settings, Usage
from oplog.providers import ModelSpec, RequestOptions
from tests.lanes.models.server import (
    CLAUDE,
    DONE,
    FAST_RETRIES,
    GPT,
    HELLO,
    MODEL,
    MODELS,
    PREAMBLE,
    Answer,
    RetryLog,
    ask,
    block,
    chat_reply,
    delta,
    event,
    http_error,
    messages_end,
    messages_start,
    responses_end,
    text_reply,
)

PARTIAL_CALL = delta(tool_calls=[{"id": "x", "function": {"name": "bash", "arguments": '{"command": "rm'}}])
USAGE_LIMIT = {"type": "rate_limit_error", "message": "You reached your API usage limits"}
CONTEXT_LIMIT = {"message": "input length and `max_tokens` exceed context limit: 9 + 9 > 9"}
TRANSIENT_ERRORS = {
    "429": http_error(429, {"error": {"message": "Too many tokens: maximum context length a minute"}}),
    "500 with no body": http_error(500),
    "529": http_error(529, "<html>Overloaded</html>"),
    "told to retry": http_error(400, headers={"x-should-retry": "true"}),
    "dropped after the finish": Answer([PARTIAL_CALL, delta("tool_calls")], then="drop"),
    "ended early": Answer([PARTIAL_CALL]),
    "no finish": Answer([PARTIAL_CALL, DONE]),
    "finish in error": Answer([PARTIAL_CALL, delta("error"), DONE]),
    "dropped": Answer([PARTIAL_CALL], then="drop"),
    "error in the stream": Answer(
        [PARTIAL_CALL, event({"error": {"code": 502, "message": "Upstream"}}), DONE]
    ),
    "error as the body": http_error(200, {"error": {"code": 503}}),
    "not JSON": Answer([b"data: {oops\n\n"]),
    "another shape": Answer([event({"choices": [7]})]),
}


@pytest.mark.parametrize("error", TRANSIENT_ERRORS)
async def test_a_transient_error_is_retried_and_partial_output_is_discarded(server, error):
    server.script(TRANSIENT_ERRORS[error], chat_reply("Hi"))
    retries = RetryLog()
    reply = (await ask(on_retry=retries)).reply
    assert (reply.text, reply.calls, len(retries)) == ("Hi", (), 1)
    assert server.bodies[0] == server.bodies[1]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (http_error(401), "unauthorized"),
        (http_error(400, [{"error": {"message": "API key not valid."}}]), "unauthorized"),
        (http_error(402), "quota"),
        (http_error(429, {"error": USAGE_LIMIT}), "quota"),
        (
            http_error(429, {"error": {"message": "Request too large for gpt-5 on tokens per min"}}),
            "overflow",
        ),
        (http_error(400, {"error": CONTEXT_LIMIT}), "overflow"),
        (http_error(429, {"error": {"code": "insufficient_quota"}}), "quota"),
        (http_error(400, {"error": {"code": "context_length_exceeded"}}), "overflow"),
        (http_error(500, {"error": "prompt too long"}), "overflow"),
        (Answer([delta("length"), DONE]), "overflow"),
        (http_error(404, {"detail": "Not Found"}), "rejected"),
        (http_error(307, headers={"location": "/elsewhere"}), "rejected"),
        (http_error(200, "<html>", {"content-type": "text/html"}), "rejected"),
        (http_error(429, headers={"retry-after": "86400"}), "unavailable"),
    ],
)
async def test_a_permanent_error_is_not_retried(server, answer, cause):
    server.script(answer)
    assert ((await ask()).cause, len(server.bodies)) == (cause, 1)


async def test_retries_are_bounded(server):
    server.script(http_error(503, {"error": {"message": "Loading\nmodel."}}))
    assert await ask() == Failure(
        "unavailable",
        f"{server.host} is unavailable (HTTP 503: Loading model). "
        "Check OPENAI_BASE_URL and the server, then try again.",
    )
    assert len(server.bodies) == FAST_RETRIES.attempts_max


@pytest.mark.parametrize(
    ("then", "deadline", "text"),
    [("hang", "stall_s", "nothing came for 0.05 s"), ("ping", "attempt_s", "did not end within 0.05 s")],
)
async def test_a_stalled_stream_times_out(server, then, deadline, text):
    server.script(Answer([PARTIAL_CALL], then=then))
    assert text in (await ask(RetryPolicy(attempts_max=1, **{deadline: 0.05}))).detail


@pytest.mark.parametrize("then", ["hang", "drop"])
async def test_a_complete_reply_is_kept_even_if_its_connection_then_fails(server, then):
    server.script(replace(chat_reply("Hi"), then=then))
    assert ((await ask()).reply.text, len(server.bodies)) == ("Hi", 1)


async def test_a_server_that_was_never_reached_gets_fewer_attempts(monkeypatch):
    retries = RetryLog()
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        policy = RetryPolicy(first_wait_s=0.001, connect_s=0.2)
        failure = await ask(policy, on_retry=retries)
    assert (failure.cause, len(retries)) == ("unavailable", 2)
    assert "could not connect" in failure.detail


async def test_no_key_is_ever_shown(server, monkeypatch):
    key = "sk-" + "secret" * 8
    monkeypatch.setenv("OPENAI_API_KEY", key)
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://me:hunter2@{server.host}")
    server.script(http_error(500, "x" * 270 + key), http_error(401, {"error": f"Bad: {key}, hunter2"}))
    retries = RetryLog()
    failure = await ask(on_retry=retries)
    assert (
        failure.detail == f"{server.host} refused access (HTTP 401: Bad: [key], [key]). Check OPENAI_API_KEY."
    )
    assert [retry.error for retry in retries] == ["HTTP 500: " + "x" * 270 + "[key]"]


async def test_retry_after_is_obeyed(server):
    server.script(http_error(429, headers={"retry-after-ms": "20"}), chat_reply())
    retries = RetryLog()
    await ask(on_retry=retries)
    assert [retry.wait_s for retry in retries] == [pytest.approx(0.0205, abs=0.0005)]


def test_retry_after_in_each_form():
    def asked_s(headers, text=""):
        return retry_after_s(ProviderError("unavailable", text, headers))

    messages = [
        "Please try again in 1.5s.",
        "try again in 20ms",
        "Try again in 1m30s",
        "retry after 3 seconds",
    ]
    assert [asked_s({}, text) for text in messages] == [1.5, 0.02, 90, 3]
    forms = ["2", "1.5", "-1", "nan", "soon", "Thu, 01 Jan 1970 00:00:00 GMT"]
    assert [asked_s({"retry-after": form}) for form in forms] == [2, 1.5, 0, 0, 0, 0]
    assert asked_s({"retry-after": "Fri, 01 Jan 2999 00:00:00 GMT"}) > 86400


def test_waits_double_up_to_a_limit_with_jitter():
    for attempts, limit_s in enumerate([0.5, 1, 2, 4, 8, 16, 30], 1):
        waits = {RetryPolicy().wait_s(attempts) for _ in range(20)}
        assert limit_s / 2 <= min(waits) < max(waits) <= limit_s


async def test_the_users_timeout_limits_how_long_a_stream_is_silent(clock, server):
    server.script(Answer([PARTIAL_CALL], then="hang"))
    failure = await ask(settings=Settings(request=RequestOptions(timeout_s=40)))
    assert "nothing came for 40 s" in failure.detail


async def test_a_failed_attempt_costs_what_it_had_used(server):
    text = block(0, {"type": "text"}, {"type": "text_delta", "text": "x" * 350})
    overloaded = event({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    begun = Answer([messages_start(input_tokens=1000, output_tokens=1), text, overloaded])
    server.script(http_error(529), Answer([overloaded]), begun)
    retries = RetryLog()
    failure = await ask(model=CLAUDE, on_retry=retries)
    assert [retry.usage for retry in retries] == [Usage(), Usage()]
    assert failure.usage == Usage(input=1000, output=100, usd=0.0045)
    server.script(Answer([PARTIAL_CALL]))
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


async def test_overflow_is_recognised_when_the_server_reports_no_error(server):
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
async def test_a_lone_or_split_surrogate_is_not_an_error(server, protocol):
    server.script(text_reply(protocol, "a\ud800b", "\ud83d", "\ude00c"))
    shown = []
    reply = (await ask(model=MODELS[protocol], on_text=shown.append)).reply
    assert (reply.text, "".join(shown), len(server.bodies)) == ("a\ufffdb😀c", "a\ufffdb😀c", 1)
    assert "😀" in reply.model_dump_json()
