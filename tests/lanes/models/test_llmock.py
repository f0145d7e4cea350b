"""These tests run against llmock, a third-party mock server, and the faults that it injects."""

import json

import pytest
from llmock.scenarios import Fail, Reply, StreamFault, ToolCall, ToolFault
from llmock.testing import LLMockServer

from lanes.models import RetryPolicy
from oplog import Settings, ToolResult
from tests.lanes.models.server import HELLO, MODELS, RetryLog, ask

CALLS = (ToolCall("read", {"path": "a.py"}), ToolCall("read", {"path": "é.py"}))
FAST_RETRIES = RetryPolicy(first_wait_s=0.001)
FAULTS = {
    "429": Fail(429, retry_after=0.01),
    "500": Fail(500, retry_after=0),
    "503": Fail(503, retry_after=0),
    "529": Fail(529, retry_after=0),
    "disconnect": StreamFault("disconnect", after_chunks=2),
    "truncate": StreamFault("truncate", after_chunks=2),
    "malformed": StreamFault("malformed", after_chunks=2),
}

pytestmark = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@pytest.fixture(scope="module")
def running():
    with LLMockServer(host="127.0.0.1") as server:
        yield server


@pytest.fixture
def mock(running, monkeypatch):
    running.state.reset()
    monkeypatch.setenv("OPENAI_BASE_URL", running.base_url("openai"))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", running.base_url("anthropic"))
    return running.state.scenarios


def arguments(reply):
    return [json.loads(call.arguments) for call in reply.calls]


async def test_parallel_calls_make_a_round_trip(mock, model):
    mock.add(Reply(tool_calls=CALLS), Reply("Both read."))
    reply = (await ask(model=model)).reply
    assert arguments(reply) == [call.arguments for call in CALLS]
    history = HELLO.then(reply)
    for call in reply.calls:
        history = history.then(ToolResult(call=call.id, text="x = 1"))
    response = await ask(model=model, history=history)
    assert response.reply.text == "Both read."
    assert response.usage.input > 0 < response.usage.output


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_fault_is_retried_and_half_a_call_is_never_returned(mock, model, fault):
    mock.add(FAULTS[fault], Reply(tool_calls=CALLS, times=None))
    retries = RetryLog()
    reply = (await ask(FAST_RETRIES, model=model, on_retry=retries)).reply
    assert (arguments(reply), len(retries)) == ([call.arguments for call in CALLS], 1)


async def test_a_stall_is_retried(mock, model):
    mock.add(StreamFault("stall", stall_seconds=1), Reply("Hi", times=None))
    retries = RetryLog()
    response = await ask(FAST_RETRIES, Settings(request={"timeout_s": 0.2}), model=model, on_retry=retries)
    assert (response.reply.text, retries[0].error) == ("Hi", "nothing came for 0.2 s")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (Fail(401), "unauthorized"),
        (Fail(402), "quota"),
        (Fail(404), "rejected"),
        (Fail(400, message="This model's maximum context length is 8192 tokens."), "overflow"),
    ],
)
async def test_a_permanent_error_is_not_retried(mock, model, fault, cause):
    mock.add(fault)
    assert (await ask(model=model)).cause == cause


async def test_a_broken_call_reaches_the_tool_and_can_be_sent_back(mock, model):
    mock.add(Reply(tool_calls=CALLS[:1]), ToolFault("malformed_arguments"), Reply("Sorry."))
    reply = (await ask(model=model)).reply
    with pytest.raises(json.JSONDecodeError):
        arguments(reply)
    history = HELLO.then(reply).then(ToolResult(call=reply.calls[0].id, text="Not JSON.", error=True))
    assert (await ask(model=model, history=history)).reply.text == "Sorry."
