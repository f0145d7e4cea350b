from itertools import count, repeat

import pytest

from lanes.models import RetryPolicy, stream_parser, transport
from lanes.models.protocol import valid_arguments
from oplog import ToolCall
from tests.lanes.models.server import MODELS, Answer, ask, block, delta, event, http_error, item, text_reply

TEXT = "x" * 1000


def piece(kind, field):
    return event({"type": "content_block_delta", "index": 0, "delta": {"type": kind, field: TEXT}})


def call(number, arguments=""):
    function = {"name": "read", "arguments": arguments}
    return delta(tool_calls=[{"index": number, "id": f"c{number}", "function": function}])


def endless(pieces):
    """Send what `pieces` yields until the client hangs up."""

    async def nothing():
        pass

    return Answer(each for one in pieces for each in (one, nothing))


@pytest.fixture
def _low_limits(monkeypatch):
    for name, limit in {"OUTPUT_BYTES_MAX": 9000, "PARTS_MAX": 20, "PARTS_BYTES_MAX": 9000}.items():
        monkeypatch.setattr(stream_parser, name, limit)
    for name, limit in {"EVENTS_MAX": 100, "EVENT_BYTES_MAX": 9000, "STREAM_BYTES_MAX": 50_000}.items():
        monkeypatch.setattr(transport, name, limit)


@pytest.mark.usefixtures("_low_limits")
@pytest.mark.parametrize(
    ("protocol", "pieces", "limit"),
    [
        ("chat", repeat(delta(content=TEXT)), "of output"),
        ("chat", repeat(delta(reasoning=TEXT)), "of output"),
        ("chat", repeat(delta(reasoning_details=[{"type": "reasoning.text", "text": TEXT}])), "MB of tool"),
        ("chat", repeat(call(0, TEXT)), "of output"),
        ("chat", map(call, count()), "20 tool calls"),
        ("messages", repeat(piece("text_delta", "text")), "of output"),
        ("messages", repeat(piece("input_json_delta", "partial_json")), "of output"),
        ("messages", repeat(piece("signature_delta", "signature")), "MB of tool"),
        ("messages", (block(number, {"type": "tool_use"}) for number in count()), "20 tool calls"),
        ("messages", repeat(event({"type": "ping"})), "100 events"),
        ("responses", repeat(event({"type": "response.output_text.delta", "delta": TEXT})), "of output"),
        ("responses", repeat(item("function_call")), "20 tool calls"),
        ("responses", repeat(event({"type": "keepalive", "padding": TEXT})), "0 MB)"),
        ("chat", repeat(b": ping\n\n" * 100), "for one event"),
        ("chat", repeat(f"data: {TEXT}".encode()), "for one event"),
        ("chat", repeat(f"data: {TEXT}\n".encode()), "for one event"),
    ],
)
async def test_an_endless_reply_is_dropped_and_not_retried(server, protocol, pieces, limit):
    server.script(endless(pieces))
    failure = await ask(model=MODELS[protocol])
    assert (failure.cause, limit in failure.detail, len(server.bodies)) == ("unusable", True, 1)
    assert (failure.usage.output > 2000) == (limit == "of output")


async def test_a_reply_is_dropped_where_the_budget_ends_and_is_charged(server):
    server.script(endless(repeat(delta(content="x" * 35))))
    failure = await ask(output_affordable=100)
    assert ("100 tokens that the budget has left" in failure.detail, failure.usage.output) == (True, 100)


async def test_an_error_whose_body_never_ends_is_known_by_its_status(server):
    server.script(Answer([b"no"], 401, then="ping"))
    assert (await ask(RetryPolicy(error_body_s=0.02))).cause == "unauthorized"


@pytest.mark.parametrize("depth", [100, 1000, 100_000])
async def test_deep_json_is_refused_in_an_event_and_is_only_text_in_an_error_or_a_call(server, depth):
    deep = f'{{"message":{"[" * depth}{"]" * depth}}}'
    for protocol, model in MODELS.items():
        server.script(Answer([f"data: {deep}\n\n".encode(), *text_reply(protocol, "Hi").pieces]))
        assert "nested more than 80 levels" in (await ask(model=model)).detail
    server.script(http_error(400, deep))
    assert (await ask()).cause == "rejected"
    assert valid_arguments(ToolCall(id="1", name="read", arguments=deep)).startswith('{"invalid_json":"')
