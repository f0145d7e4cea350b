from collections import Counter
from functools import partial

import pytest
import trio

from lanes.models import RetryPolicy, open_models
from oplog import History, Prompt, Reply, Settings, ToolCall, ToolResult
from tests.lanes.models.server import (
    CLAUDE,
    DEFAULTS,
    GPT,
    HELLO,
    MODEL,
    PREAMBLE,
    RetryLog,
    ask,
    ask_all,
    http_error,
    request,
    text_reply,
)
from tests.lanes.models.simulator import LIFETIME_S, OUTPUT_S, PREFILL_S, Anthropic

INHERITED = 50_000
UNMARKED = Settings(providers={"anthropic": {"cache": "none"}})


@pytest.fixture
def anthropic(server):
    simulator = Anthropic()
    server.script(simulator)
    return simulator


def long_history(tokens=INHERITED):
    history = HELLO
    for turn in range(25):
        call = ToolCall(id=f"t{turn}", name="read", arguments="{}")
        history = history.then(Reply(model=CLAUDE, calls=(call,)))
        history = history.then(ToolResult(call=f"t{turn}", text="word" * (tokens // 25 - 38)))
    return history


def forks(shared, lanes=32, model=CLAUDE):
    options = {"model": model, "shared": shared, "siblings": lanes, "cache_key": "session"}
    return [
        request(shared.then(Prompt(text=f"Do part {lane}.")), lane=f"lane{lane}", **options)
        for lane in range(lanes)
    ]


async def turn(models, history, **options):
    reply = (await models.reply(request(history, model=CLAUDE, **options))).reply
    history = history.then(reply)
    for call in reply.calls:
        history = history.then(ToolResult(call=call.id, text="ok"))
    return history if reply.calls else history.then(Prompt(text="Go on."))


def batch_sizes(times):
    """Return how many requests arrived at each distinct time."""
    return list(Counter(times).values())


@pytest.mark.parametrize(
    ("parent", "expected_batches"), [("none", [1, 31]), ("just now", [32]), ("long ago", [1, 31])]
)
async def test_lanes_share_one_prefix(clock, anthropic, parent, expected_batches):
    shared = long_history()
    async with open_models(UNMARKED) as models:
        await ask_all(models, forks(shared))
    unmarked = sum(bill.cost for bill in anthropic.bills)
    assert unmarked == pytest.approx(32 * INHERITED, rel=0.01)
    async with open_models(DEFAULTS) as models:
        if parent != "none":
            await turn(models, shared, cache_key="session")
        await trio.sleep(LIFETIME_S if parent == "long ago" else 0)
        anthropic.bills.clear()
        began = trio.current_time()
        responses = await ask_all(models, forks(shared))
    cost = sum(bill.cost for bill in anthropic.bills) / unmarked
    usages = [response.usage for response in responses]
    reads = sum(usage.cached for usage in usages) / sum(usage.input for usage in usages)
    print(f"cost {cost:.3f} of unmarked, reads {reads:.1%}")
    assert cost <= 1 / 5
    assert reads >= 0.95
    assert batch_sizes(bill.at for bill in anthropic.bills) == expected_batches
    assert trio.current_time() - began == len(expected_batches) * PREFILL_S + OUTPUT_S


async def test_when_the_first_lane_fails_the_next_warms_the_cache(clock, anthropic, server):
    server.script(http_error(400), anthropic)
    async with open_models(DEFAULTS) as models:
        await ask_all(models, forks(long_history(), 8))
    assert batch_sizes(bill.at for bill in anthropic.bills) == [1, 6]


@pytest.mark.parametrize(
    ("model", "protocol", "tokens", "expected_batches"),
    [
        (MODEL, "chat", INHERITED, [8]),
        ("ollama/deepseek-r1", "chat", INHERITED, [8]),
        ("deepseek/deepseek-v4-pro", "chat", INHERITED, [1, 7]),
        (GPT, "responses", INHERITED, [1, 7]),
        (CLAUDE, "messages", 3000, [1, 7]),
        ("anthropic/claude-haiku-4-5", "messages", 3000, [8]),
    ],
)
async def test_lanes_wait_for_a_sibling_only_to_warm_a_cache_and_only_briefly(
    clock, server, model, protocol, tokens, expected_batches
):
    arrivals = []

    async def slow(_):
        arrivals.append(trio.current_time())
        await trio.sleep(100)
        return text_reply(protocol, "Hi")

    server.script(slow)
    async with open_models(DEFAULTS) as models:
        await ask_all(models, forks(long_history(tokens), 8, model))
    assert batch_sizes(arrivals) == expected_batches
    assert arrivals[-1] - arrivals[0] <= RetryPolicy().warming_wait_s


async def test_each_turn_reads_the_previous_from_the_cache_despite_many_calls(clock, anthropic):
    anthropic.calls_per_reply = 30
    shared = long_history()
    history = shared.then(Prompt(text="Do your part."))
    async with open_models(DEFAULTS) as models:
        for _ in range(4):
            history = await turn(models, history, shared=shared, siblings=2)
    bills = anthropic.bills
    assert [bill.read for bill in bills[1:]] == [bill.read + bill.written for bill in bills[:-1]]


async def test_signatures_stay_valid_across_a_fork(clock, anthropic, server):
    anthropic.calls_per_reply = 2
    async with open_models(DEFAULTS) as models:
        shared = await turn(models, await turn(models, HELLO))
        for fork in forks(shared, 3):
            await turn(models, await turn(models, fork.history, shared=shared), shared=shared)
    assert len(server.bodies) == len(anthropic.bills) == 8
    assert server.bodies[-1].count(b'"signature"') == 3


async def test_reasoning_that_is_bound_to_another_prefix_is_dropped_for_good(clock, anthropic, server):
    retries = RetryLog()
    async with open_models(DEFAULTS) as models:
        history = await turn(models, await turn(models, HELLO))
        changed = partial(turn, preamble=PREAMBLE.model_copy(update={"system": "Be kind."}), on_retry=retries)
        await changed(models, await changed(models, history))
    assert ["bound to a different conversation" in retry.error for retry in retries] == [True]
    assert [body.count(b'"signature"') for body in server.bodies] == [0, 1, 2, 0, 1]


@pytest.mark.parametrize(("lanes", "keys"), [(15, 1), (40, 3), (1000, 8)])
async def test_many_lanes_are_spread_over_a_few_stable_keys(server, lanes, keys):
    server.script(text_reply("responses", "Hi"))
    async with open_models(DEFAULTS) as models:
        for fork in forks(HELLO, lanes, GPT)[: 15 if keys == 1 else 40] * 2:
            await models.reply(fork)
    sent = [server.sent(index)["prompt_cache_key"] for index in range(len(server.bodies))]
    assert sent[: len(sent) // 2] == sent[len(sent) // 2 :]
    assert (len(set(sent)), "session" in sent) == (keys, True)


async def test_each_model_gets_only_the_cache_marks_that_it_accepts(server):
    shared = (
        History()
        .then(Prompt(text='Not "content": this'))
        .then(Reply(model=MODEL, calls=(ToolCall(id="a", name="read", arguments="{}"),)))
        .then(ToolResult(call="a", text='"output":'))
    )
    options = {"history": shared.then(Prompt(text="Go")), "shared": shared, "cache_key": "session"}
    server.script(text_reply("responses", "Hi"))
    await ask(model="openai/gpt-5.6-luna", **options)
    part = {"type": "input_text", "text": '"output":', "prompt_cache_breakpoint": {"mode": "explicit"}}
    assert server.sent()["input"][-2]["output"] == [part]
    await ask(model=GPT, **options)
    assert b"breakpoint" not in server.bodies[-1]

    server.script(text_reply("chat", "Hi"))
    await ask(model="openrouter/anthropic/claude-sonnet-4.5", **options)
    assert [message["content"] for message in server.messages() if message["role"] != "assistant"] == [
        [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]
        for text in ("Be brief.", 'Not "content": this', '"output":', "Go")
    ]
    await ask(model=MODEL, **options)
    assert b"cache" not in server.bodies[-1]
