"""These tests send many lanes to one server, and measure time on a mock clock."""

import random
from dataclasses import dataclass, field, replace
from functools import partial

import pytest
import trio

from lanes.models import Response, RetryPolicy, open_models
from tests.lanes.models.server import DEFAULTS, RetryLog, ask_all, chat_reply, http_error, request

REPLY_S = 5


@dataclass
class LimitedServer:
    """This server handles `capacity` requests at once, and throttles the rest."""

    capacity: int
    headers: dict = field(default_factory=dict)
    busy: int = 0
    throttled: int = 0
    loads: list = field(default_factory=list)

    async def __call__(self, _):
        if self.busy >= self.capacity:
            self.throttled += 1
            return http_error(429, headers=self.headers)
        self.busy += 1
        self.loads.append(self.busy)
        return replace(chat_reply(), pieces=[self._work, *chat_reply().pieces])

    async def _work(self):
        await trio.sleep(REPLY_S)
        self.busy -= 1


@pytest.fixture(autouse=True)
def _with_api_key(_no_real_provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")


def lanes(count, **options):
    return [request(lane=str(lane), **options) for lane in range(count)]


async def run_lanes(count, turns=1, policy=None):
    """Run `count` lanes. Return all their outcomes, and the time taken."""
    outcomes, began = [], trio.current_time()

    async def lane(one):
        for _ in range(turns):
            outcomes.append(await models.reply(one))

    async with open_models(DEFAULTS, policy) as models, trio.open_nursery() as nursery:
        for one in lanes(count):
            nursery.start_soon(lane, one)
    return outcomes, trio.current_time() - began


def answered(outcomes):
    return sum(isinstance(outcome, Response) for outcome in outcomes)


@pytest.mark.parametrize("headers", [{}, {"retry-after": "1"}, {"retry-after": "8"}], ids=str)
async def test_64_lanes_keep_a_server_of_8_busy(clock, server, headers):
    server.script(limited := LimitedServer(8, headers))
    outcomes, took_s = await run_lanes(64, turns=2, policy=RetryPolicy(attempts_max=2))
    assert answered(outcomes) == 128
    assert took_s <= 1.3 * 128 / 8 * REPLY_S
    assert limited.throttled <= 128


async def test_waiting_behind_a_long_reply_uses_up_no_attempts(clock, server):
    server.script(limited := LimitedServer(1))
    outcomes, _ = await run_lanes(2, policy=RetryPolicy(attempts_max=1))
    assert (answered(outcomes), limited.throttled) == (2, 3)


async def test_a_request_that_is_throttled_slowly_does_not_count_as_served(clock, server):
    async def slow_to_refuse(_):
        await trio.sleep(3)
        return http_error(429)

    server.script(slow_to_refuse)
    outcomes, _ = await run_lanes(4, policy=RetryPolicy(attempts_max=3))
    assert [outcome.cause for outcome in outcomes] == ["unavailable"] * 4


async def test_a_server_with_enough_capacity_gets_every_lane_at_once(clock, server):
    server.script(limited := LimitedServer(256))
    outcomes, took_s = await run_lanes(256)
    assert (answered(outcomes), max(limited.loads), took_s) == (256, 256, REPLY_S)


async def test_concurrency_returns_when_the_server_has_capacity_again(clock, server, nursery):
    async def recover():
        await trio.sleep(2 * REPLY_S)
        limited.capacity = 32

    server.script(limited := LimitedServer(2))
    nursery.start_soon(recover)
    await run_lanes(32, turns=3)
    assert max(limited.loads) >= 28


async def test_random_throttling_does_not_keep_lowering_concurrency(clock, server):
    limited, chance = LimitedServer(16), random.Random(1)

    async def flaky(sent):
        return http_error(429) if chance.random() < 0.2 else await limited(sent)

    server.script(flaky)
    outcomes, took_s = await run_lanes(16, turns=8)
    assert answered(outcomes) == 128
    assert took_s <= 2 * 8 * REPLY_S


async def test_one_retry_after_delays_every_lane_and_model(clock, server):
    arrivals = []

    async def record_arrival(_):
        arrivals.append(trio.current_time())
        return chat_reply()

    server.script(http_error(429, headers={"retry-after": "20"}), record_arrival)
    async with open_models(DEFAULTS) as models:
        await ask_all(models, [*lanes(4), request(model="openai-chat/other")])
    assert len(arrivals) == 5
    assert min(arrivals) >= 20


@pytest.mark.parametrize(("status", "count", "requests_max"), [(429, 64, 64 + 8), (500, 4, 4 * 8)])
async def test_a_server_that_is_down_fails_every_lane_in_minutes(clock, server, status, count, requests_max):
    server.script(http_error(status))
    outcomes, took_s = await run_lanes(count)
    assert {outcome.cause for outcome in outcomes} == {"unavailable"}
    assert len(server.bodies) <= requests_max
    assert took_s < 300


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (http_error(401), "unauthorized"),
        (http_error(429, {"error": {"code": "insufficient_quota"}}), "quota"),
    ],
)
async def test_a_bad_key_is_sent_once_until_it_may_have_been_fixed(clock, server, answer, cause):
    server.script(answer)
    async with open_models(DEFAULTS) as models:
        outcomes = [*await ask_all(models, lanes(64)), await models.reply(request())]
        assert ({outcome.cause for outcome in outcomes}, len(server.bodies)) == ({cause}, 1)
        await trio.sleep(RetryPolicy().refusal_memory_s + 1)
        await ask_all(models, lanes(8))
        assert len(server.bodies) == 2
        await trio.sleep(RetryPolicy().refusal_memory_s + 1)
        server.script(chat_reply())
        assert answered(await ask_all(models, lanes(8))) == 8


@pytest.mark.parametrize(("key", "rounds"), [("made-up", 2), ("", 1)])
async def test_the_first_request_goes_alone_only_if_there_is_a_key(clock, server, monkeypatch, key, rounds):
    async def silent(_):
        await trio.sleep(REPLY_S)
        return chat_reply()

    monkeypatch.setenv("OPENAI_API_KEY", key)
    server.script(silent)
    assert (await run_lanes(8))[1] == rounds * REPLY_S


async def test_a_lane_that_is_paused_or_cancelled_does_not_delay_the_others(clock, server, nursery):
    async def unanswered(_):
        await trio.sleep_forever()

    async def pause(*retry):
        await retries(*retry)
        await trio.sleep_forever()

    retries = RetryLog()
    server.script(unanswered, http_error(429), chat_reply())
    async with open_models(DEFAULTS) as models:
        with trio.move_on_after(1):
            await models.reply(request(lane="cancelled"))
        nursery.start_soon(partial(models.reply, request(lane="paused", on_retry=pause)))
        await trio.sleep(1)
        assert (answered(await ask_all(models, lanes(4))), len(retries)) == (4, 1)
