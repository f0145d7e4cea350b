import pytest

from oplog import Prompt, Reply, ToolCall, ToolResult
from tests.lanes.models.server import (
    CLAUDE,
    HELLO,
    MODEL,
    Answer,
    ask,
    block,
    messages_end,
    messages_start,
    text_reply,
)

THINKING = {"type": "thinking", "thinking": "", "signature": "sig"}


def tool_use_block(index, call_id, *pieces):
    deltas = ({"type": "input_json_delta", "partial_json": piece} for piece in pieces)
    return block(
        index, {"type": "tool_use", "id": call_id, "name": "read", "input": {}, "caller": "me"}, *deltas
    )


def without_cache_marks(server):
    return [
        (
            turn["role"],
            [{key: part[key] for key in part if key != "cache_control"} for part in turn["content"]],
        )
        for turn in server.messages()
    ]


async def test_parallel_calls_go_back_in_place_and_their_results_in_one_message(server):
    blocks = [
        block(0, THINKING),
        block(1, {"type": "text", "text": "\n"}),
        tool_use_block(2, "a", '{"n":', f"{10**30}}}"),
        tool_use_block(3, "b"),
    ]
    server.script(Answer([messages_start(), *blocks, messages_end("tool_use")]))
    reply = (await ask(model=CLAUDE)).reply
    history = (
        HELLO.then(reply)
        .then(ToolResult(call="a", text="ok"))
        .then(ToolResult(call="b", text="", error=True))
    )
    await ask(model=CLAUDE, history=history.then(Prompt(text="Go on")))
    call = {"type": "tool_use", "name": "read", "caller": "me"}
    assert without_cache_marks(server)[1:] == [
        (
            "assistant",
            [THINKING, call | {"id": "a", "input": {"n": 10**30}}, call | {"id": "b", "input": {}}],
        ),
        (
            "user",
            [
                {"type": "tool_result", "tool_use_id": "a", "content": "ok"},
                {"type": "tool_result", "tool_use_id": "b", "content": "(empty)", "is_error": True},
                {"type": "text", "text": "Go on"},
            ],
        ),
    ]


@pytest.mark.parametrize(
    ("reason", "stop"), [("max_tokens", "length"), ("refusal", "refusal"), ("end_turn", "end")]
)
async def test_a_reply_with_nothing_to_send_back_leaves_no_empty_message(server, reason, stop):
    half = [] if stop == "end" else [tool_use_block(1, "a", '{"path": "ma')]
    server.script(
        Answer([messages_start(), block(0, THINKING), *half, messages_end(reason, output_tokens=9)])
    )
    reply = (await ask(model=CLAUDE)).reply
    assert (reply.stop, reply.calls) == (stop, ())
    await ask(model=CLAUDE, history=HELLO.then(reply).then(Prompt(text="Go on")))
    assert [role for role, _ in without_cache_marks(server)] == ["user"]


@pytest.mark.parametrize("author", [MODEL, CLAUDE], ids=["another model", "another protocol"])
async def test_calls_from_another_model_get_ids_that_are_valid_and_never_repeat(server, author):
    call = ToolCall(id="functions.read:0", name="read", arguments="{oops")
    reply = Reply(model=author, reasoning="Private.", calls=(call,), native={"reasoning_field": "reasoning"})
    result = ToolResult(call=call.id, text="ok")
    server.script(text_reply("messages", "Hi"))
    await ask(model=CLAUDE, history=HELLO.then(reply).then(result).then(reply).then(result))
    blocks = [part for _, parts in without_cache_marks(server)[1:] for part in parts]
    assert [part.get("id") or part["tool_use_id"] for part in blocks] == ["c00001000"] * 2 + ["c00003000"] * 2
    assert blocks[0]["input"] == {"invalid_json": "{oops"}


async def test_a_reply_whose_native_form_was_stripped_is_rebuilt(server):
    reply = Reply(
        model=CLAUDE, text="So", reasoning="Hmm", calls=(ToolCall(id="a", name="read", arguments="{}"),)
    )
    server.script(text_reply("messages", "Hi"))
    await ask(model=CLAUDE, history=HELLO.then(reply))
    assert without_cache_marks(server)[1][1] == [
        {"type": "text", "text": "So"},
        {"type": "tool_use", "id": "a", "name": "read", "input": {}},
    ]
