"""These tests replay streams that real servers sent."""

import json
import random
from itertools import pairwise
from pathlib import Path

import pytest

from lanes.models import RetryPolicy
from oplog import Reply
from tests.lanes.models.server import HELLO, MODELS, Answer, ask

STREAMS = Path(__file__).parents[3].parent / "shared" / "streams"
NO_RETRIES = RetryPolicy(attempts_max=1)

pytestmark = pytest.mark.skipif(not STREAMS.is_dir(), reason="no recordings in ../shared/streams")

REPLIES = {
    "chat-deepseek-reasoning": ("end", " today?", [], (6, 0, 212)),
    "chat-groq-tool": ("end", "", ["get_something_by_name"], (304, 0, 49)),
    "chat-llamacpp-maxtokens": ("length", "1, 2", [], (29, 14, 4)),
    "chat-llamacpp-text": ("end", " Paris.", [], (27, 0, 8)),
    "chat-llamacpp-tool": ("end", "", ["read"], (148, 9, 31)),
    "chat-openai-parallel-tools": ("end", "", ["get_country", "get_product_name"], (364, 0, 40)),
    "chat-openai-text": ("end", " London.", [], (78, 0, 9)),
    "chat-openrouter-reasoning": ("end", "4", [], (43, 0, 36)),
    "messages-anthropic-redacted": ("end", "task or question?", [], (92, 0, 189)),
    "messages-anthropic-server-tool": ("end", "955.97745**", [], (4714, 0, 304)),
    "messages-anthropic-thinking": ("end", "crossing streets.", [], (43, 0, 282)),
    "messages-llamacpp-maxtokens": ("length", "1, 2", [], (29, 28, 4)),
    "messages-llamacpp-text": ("end", " Paris.", [], (27, 26, 8)),
    "messages-llamacpp-tool": ("end", "", ["read"], (148, 147, 31)),
    "responses-bedrock-reused-id-1": ("end", "", ["first_tool"], (88, 0, 14)),
    "responses-bedrock-reused-id-2": ("end", "", ["second_tool"], (115, 0, 30)),
    "responses-llamacpp-maxtokens": ("length", "1, 2", [], (29, 28, 4)),
    "responses-llamacpp-text": ("end", " Paris.", [], (27, 26, 8)),
    "responses-llamacpp-tool": ("end", "", ["read"], (148, 147, 31)),
    "responses-openai-encrypted-reasoning": ("end", "", ["final_result"], (53, 0, 469)),
    "responses-openai-tool": ("end", "", ["get_capital"], (255, 0, 16)),
}
FAILURES = {
    "chat-groq-error-in-stream.sse": (200, "unavailable", "Tool call validation failed"),
    "chat-openrouter-error-in-stream.sse": (200, "rejected", "Token limit reached"),
    "chat-llamacpp-overflow.json": (400, "overflow", "exceeds the available context size"),
}


def recording(name):
    return (STREAMS / f"{name}.sse").read_bytes()


def events(name):
    return [json.loads(line[5:]) for line in recording(name).split(b"\n") if line.startswith(b"data: {")]


def model_of(name):
    return MODELS[name.partition("-")[0]]


def in_pieces(data, seed):
    cuts = sorted(random.Random(seed).sample(range(len(data)), 60))
    return [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]


async def sent_back(server, name):
    server.script(Answer([recording(name)]))
    logged = Reply.model_validate_json((await ask(model=model_of(name))).reply.model_dump_json())
    await ask(model=model_of(name), history=HELLO.then(logged))
    return logged, server.sent()


def test_no_recording_is_left_out():
    assert {path.name for path in STREAMS.glob("*-*")} == {*(f"{name}.sse" for name in REPLIES), *FAILURES}


@pytest.mark.parametrize("name", REPLIES)
async def test_a_recording_parses_the_same_however_it_is_split(server, name):
    stop, ending, calls, tokens = REPLIES[name]
    data, shown = recording(name), []
    options = {"model": model_of(name), "output_max": 4 if name.endswith("maxtokens") else None}
    server.script(Answer([data]))
    whole = await ask(**options, on_text=shown.append)
    assert (whole.reply.stop, [call.name for call in whole.reply.calls]) == (stop, calls)
    assert all(isinstance(json.loads(call.arguments), dict) for call in whole.reply.calls)
    assert whole.reply.text.endswith(ending)
    assert whole.reply.text == "".join(shown)
    assert (whole.usage.input, whole.usage.cached, whole.usage.output) == tokens
    finish = data.rfind(b'"finish_reason":"') if name.startswith("chat") else len(data) - 2
    for seed in range(3):
        server.script(Answer(in_pieces(data, seed)))
        assert await ask(**options) == whole, seed
        server.script(Answer([data[: random.Random(seed).randrange(finish)]]))
        assert (await ask(NO_RETRIES, **options)).cause == "unavailable", seed


@pytest.mark.parametrize("name", FAILURES)
async def test_a_recorded_error_is_a_failure(server, name):
    status, cause, words = FAILURES[name]
    for seed in range(3):
        server.script(Answer(in_pieces((STREAMS / name).read_bytes(), seed), status))
        failure = await ask(NO_RETRIES)
        assert failure.cause == cause
        assert words in failure.detail


async def test_signed_reasoning_goes_back_as_one_block(server):
    reply, sent = await sent_back(server, "chat-openrouter-reasoning")
    (block,) = sent["messages"][-1]["reasoning_details"]
    assert block["text"] == reply.reasoning != ""
    assert f'"signature":"{block["signature"]}"'.encode() in recording("chat-openrouter-reasoning")
    assert block["signature"]


async def test_every_block_goes_back_as_it_came(server):
    _, sent = await sent_back(server, "messages-anthropic-redacted")
    received = [
        event["content_block"] for event in events("messages-anthropic-redacted") if "content_block" in event
    ]
    assert sent["messages"][-1]["content"][:2] == received[:2]

    name = "messages-anthropic-server-tool"
    reply, sent = await sent_back(server, name)
    thinking, _, use, result, _ = sent["messages"][-1]["content"]
    (signature,) = (
        event["delta"]["signature"] for event in events(name) if "signature" in event.get("delta", {})
    )
    assert thinking == {"type": "thinking", "thinking": reply.reasoning, "signature": signature}
    assert use["input"]["command"].endswith("bc -l")
    assert result in [event.get("content_block") for event in events(name)]


@pytest.mark.parametrize("name", [name for name in REPLIES if name.startswith("responses")])
async def test_every_item_goes_back_as_it_came(server, name):
    _, sent = await sent_back(server, name)
    assert sent["input"][1:] == [
        event["item"] for event in events(name) if event["type"].endswith("item.done")
    ]
