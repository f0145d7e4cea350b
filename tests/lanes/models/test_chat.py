import json

import pytest

from lanes.models import open_models, tokens_in
from oplog import Reply, ToolCall, ToolResult, Usage
from tests.lanes.models.server import (
    DEFAULTS,
    DONE,
    HELLO,
    MODEL,
    PREAMBLE,
    Answer,
    ask,
    delta,
    event,
    request,
)


def piece(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


A1, A2, B = '{"a":', "1}", '{"b":2}'
CALL_STREAMS = {
    "interleaved": [
        piece("read", A1, index=0, id="x"),
        piece("read", B, index=1, id="y"),
        piece(None, A2, index=0),
    ],
    "no index": [piece("read", A1, id="x"), piece(None, A2), piece("read", B, id="y")],
    "one index": [piece("read", {"a": 1}, index=0, id="x"), piece("read", {"b": 2}, index=0, id="y")],
    "one index, no IDs": [piece("read", A1 + A2, index=0), piece("read", B, index=0)],
    "one ID": [piece("read", A1 + A2, index=0, id="x"), piece("read", B, index=1, id="x")],
    "all repeated": [piece("read", A1, id="x"), piece("read", A2, id="x"), piece("read", B, id="y")],
    "a new ID in each piece": [piece("read", A1, id="x"), piece("", A2, id="z"), piece("read", B, id="y")],
}


@pytest.mark.parametrize("style", CALL_STREAMS)
async def test_calls_are_assembled_however_they_are_streamed(server, style):
    server.script(Answer([*CALL_STREAMS[style], delta("stop"), DONE]))
    calls = (await ask()).reply.calls
    assert [(call.name, call.arguments) for call in calls] == [("read", A1 + A2), ("read", B)]
    assert len({call.id for call in calls} - {""}) == 2


async def test_generated_call_ids_repeat_between_runs_but_not_between_turns(server):
    server.script(Answer([piece("read"), delta("tool_calls"), DONE]))
    first, again = (await ask()).reply, (await ask()).reply
    later = (await ask(history=HELLO.then(first))).reply
    assert first == again
    assert first.calls[0].arguments == "{}"
    assert first.calls[0].id != later.calls[0].id


@pytest.mark.parametrize(
    ("ending", "stop"),
    [
        (delta("length"), "length"),
        (delta("content_filter"), "refusal"),
        (delta("stop", refusal="No"), "refusal"),
    ],
)
async def test_a_reply_that_is_cut_off_has_no_calls(server, ending, stop):
    server.script(Answer([piece("read", B, id="x"), piece("read", A1, id="y"), ending, DONE]))
    reply = (await ask()).reply
    assert (reply.stop, reply.calls) == (stop, ())


async def test_text_split_at_any_byte_is_intact_and_is_shown_as_it_arrives(server):
    text = "é\u2028😀\x85"
    data = (delta(content=text) + b": ping\n\n" + delta("stop", content="!") + DONE).replace(b"\n", b"\r\n")
    server.script(Answer([bytes([byte]) for byte in data]))
    shown = []
    assert (await ask(on_text=shown.append)).reply == Reply(model=MODEL, text=text + "!")
    assert shown == [text, "!"]


async def test_usage_is_read_after_the_finish_or_else_estimated(server):
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4, "cost": 0.5}
    text = delta("stop", content="12345678" * 5)
    server.script(Answer([text, event({"choices": [], "usage": usage}), DONE]), Answer([text, DONE]))
    assert (await ask()).usage == Usage(input=9, cached=4, output=2, usd=0.5)
    assert (await ask()).usage == Usage(input=tokens_in(PREAMBLE, HELLO), output=12)


@pytest.mark.parametrize("reasoning", ["Hmm.", ""])
async def test_reasoning_goes_back_intact_and_only_to_its_model(server, reasoning):
    signed = {"extra_content": {"google": {"thought_signature": "sig"}}}
    pieces = [delta(reasoning_content=reasoning), piece("read", B, id="x"), delta(tool_calls=[signed])]
    server.script(Answer([*pieces, delta("stop"), DONE]))
    logged = Reply.model_validate_json((await ask()).reply.model_dump_json())
    history = HELLO.then(logged).then(ToolResult(call="x", text="ok"))
    call = {"id": "x", "type": "function", "function": {"name": "read", "arguments": B}}
    plain = {"role": "assistant", "content": None, "tool_calls": [call]}
    async with open_models(DEFAULTS) as models:
        await models.reply(request(history))
        assert server.messages()[2] == plain | {"reasoning_content": reasoning, "tool_calls": [call | signed]}
        await models.reply(request(history, model="openai-chat/other"))
        assert server.messages()[2:] == [
            plain | {"tool_calls": [call | {"id": "c00001000"}]},
            {"role": "tool", "tool_call_id": "c00001000", "content": "ok"},
        ]


async def test_invalid_arguments_reach_the_tool_but_do_not_break_later_requests(server):
    server.script(Answer([piece("read", A1, id="x"), delta("tool_calls"), DONE]))
    reply = (await ask()).reply
    assert reply.calls == (ToolCall(id="x", name="read", arguments=A1),)
    await ask(history=HELLO.then(reply))
    assert json.loads(server.messages()[2]["tool_calls"][0]["function"]["arguments"]) == {"invalid_json": A1}


async def test_the_request_holds_what_the_protocol_needs_and_no_more(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", " sk-test\n")
    monkeypatch.setenv("OPENAI_BASE_URL", f" http://{server.host}/v1/?version=2\r\n")
    await ask()
    assert server.heads[0].target == b"/v1/chat/completions?version=2"
    assert (b"authorization", b"Bearer sk-test") in server.heads[0].headers
    assert json.loads(server.bodies[0]) == {
        "model": "org/model",
        "stream": True,
        "stream_options": {"include_usage": True},
        "tools": [
            {"type": "function", "function": {"name": "read", "description": "Read", "parameters": {}}}
        ],
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}],
    }


async def test_signed_blocks_stay_apart_though_they_share_an_index(server):
    block = {"type": "reasoning.text", "index": 0}
    parts = [{"text": "a"}, {"text": "b"}, {"signature": "1"}, {"text": "c"}, {"signature": "2"}]
    server.script(Answer([*(delta(reasoning_details=[block | part]) for part in parts), delta("stop"), DONE]))
    assert (await ask()).reply.native["reasoning_details"] == [
        block | {"text": "ab", "signature": "1"},
        block | {"text": "c", "signature": "2"},
    ]


async def test_a_stream_with_a_finish_reason_needs_no_done_marker(server):
    server.script(Answer([piece("read", B, id="x"), delta("tool_calls")]))
    calls = (await ask()).reply.calls
    assert (calls, len(server.bodies)) == ((ToolCall(id="x", name="read", arguments=B),), 1)


async def test_servers_that_require_reasoning_get_a_placeholder_where_there_is_none(server):
    calls = tuple(ToolCall(id=name, name="read", arguments=B) for name in "xy")
    history = HELLO.then(Reply(model=MODEL, reasoning="Private.", calls=calls))
    await ask(model="deepseek/deepseek-v4-pro", history=history)
    assert server.messages()[2]["reasoning_content"] == ""
    await ask(model="gemini/gemini-3-pro", history=history)
    assert [call.get("extra_content") for call in server.messages()[2]["tool_calls"]] == [
        {"google": {"thought_signature": "skip_thought_signature_validator"}},
        None,
    ]


async def test_reasoning_tokens_reported_only_in_the_total_count_as_output(server):
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 111}
    server.script(Answer([delta("stop", content="Hi"), event({"usage": usage}), DONE]))
    assert (await ask()).usage.output == 102
