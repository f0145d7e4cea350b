"""Streams that real servers sent."""

import random
from itertools import pairwise
from pathlib import Path

import pytest

from lanes.models import Patience
from tests.lanes.models.server import HELLO, Answer, ask, refuses

STREAMS = Path(__file__).parents[3].parent / "shared" / "streams"
ONCE = Patience(attempts_max=1)

pytestmark = pytest.mark.skipif(not STREAMS.is_dir(), reason="no recordings in ../shared/streams")


def recording(name):
    return (STREAMS / f"chat-{name}.sse").read_bytes()


def in_pieces(data, seed):
    cuts = sorted(random.Random(seed).sample(range(len(data)), 60))
    return Answer([data[start:end] for start, end in pairwise([0, *cuts, len(data)])])


@pytest.mark.parametrize(
    ("name", "stop", "ending", "calls", "tokens"),
    [
        ("deepseek-reasoning", "end", " today?", [], (6, 0, 212)),
        ("groq-tool", "end", "", ["get_something_by_name"], (304, 0, 49)),
        ("llamacpp-maxtokens", "length", "1, 2", [], (29, 14, 4)),
        ("llamacpp-text", "end", " Paris.", [], (27, 0, 8)),
        ("llamacpp-tool", "end", "", ["read"], (148, 9, 31)),
        ("openai-parallel-tools", "end", "", ["get_country", "get_product_name"], (364, 0, 40)),
        ("openai-text", "end", " London.", [], (78, 0, 9)),
        ("openrouter-reasoning", "end", "4", [], (43, 0, 36)),
    ],
)
async def test_a_recording_reads_the_same_in_any_pieces(server, name, stop, ending, calls, tokens):
    data = recording(name)
    server.script(Answer([data]))
    whole = await ask()
    assert (whole.reply.stop, [call.name for call in whole.reply.calls]) == (stop, calls)
    assert whole.reply.text.endswith(ending)
    assert (whole.usage.input, whole.usage.cached, whole.usage.output) == tokens
    for seed in range(3):
        server.script(in_pieces(data, seed))
        assert await ask() == whole, seed
        server.script(Answer([data[: random.Random(seed).randrange(len(data) - 2)]]))
        assert (await ask(ONCE)).cause == "unavailable", seed


@pytest.mark.parametrize(
    ("name", "cause", "words"),
    [
        ("groq-error-in-stream", "unavailable", "Tool call validation failed"),
        ("openrouter-error-in-stream", "rejected", "Token limit reached"),
    ],
)
async def test_an_error_after_a_200_is_a_failure(server, name, cause, words):
    server.script(in_pieces(recording(name), seed=0))
    failure = await ask(ONCE)
    assert failure.cause == cause
    assert words in failure.detail


async def test_overflow_is_recognised(server):
    server.script(refuses(400, (STREAMS / "chat-llamacpp-overflow.json").read_text()))
    assert (await ask()).cause == "overflow"


async def test_signed_reasoning_goes_back_as_one_block(server):
    server.script(Answer([recording("openrouter-reasoning")]))
    reply = (await ask()).reply
    await ask(history=HELLO.then(reply))
    (block,) = server.messages()[-1]["reasoning_details"]
    assert block["text"] == reply.reasoning != ""
    assert f'"signature":"{block["signature"]}"'.encode() in recording("openrouter-reasoning")
    assert block["signature"]
