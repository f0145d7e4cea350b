"""Many lanes at one server. Time is the mock clock's."""

import random
from dataclasses import dataclass, field, replace
from functools import partial

import pytest
import trio

from lanes.models import Response, RetryPolicy, open_models
from tests.lanes.models.server import DEFAULTS, Retries, refuses, request, says, together

REPLY_S = 5


@dataclass
class Narrow:
    """Serves so many requests at once, and throttles the rest."""

    room: int
    headers: dict = field(default_factory=dict)
    busy: int = 0
    refused: int = 0
    loads: list = field(default_factory=list)

    async def __call__(self, _):
        if self.busy >= self.room:
            self.refused += 1
            return refuses(429, headers=self.headers)
        self.busy += 1
        self.loads.append(self.busy)
        return replace(says(), pieces=[self._work, *says().pieces])

    async def _work(self):
        await trio.sleep(REPLY_S)
        self.busy -= 1


@pytest.fixture(autouse=True)
def _keyed(_no_real_provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")


def lanes(count, **options):
    return [request(lane=str(lane), **options) for lane in range(count)]


async def converse(count, turns=1, patience=None):
    """Every lane's outcomes, and how long they took."""
    outcomes, began = [], trio.current_time()

    async def lane(one):
        for _ in range(turns):
            outcomes.append(await models.reply(one))

    async with open_models(DEFAULTS, patience) as models, trio.open_nursery() as nursery:
        for one in lanes(count):
            nursery.start_soon(lane, one)
    return outcomes, trio.current_time() - began


def answered(outcomes):
    return sum(isinstance(outcome, Response) for outcome in outcomes)


@pytest.mark.parametrize("headers", [{}, {"retry-after": "1"}, {"retry-after": "8"}], ids=str)
async def test_64_lanes_keep_a_server_of_8_busy(clock, server, headers):
    server.script(narrow := Narrow(8, headers))
    outcomes, took_s = await converse(64, turns=2, patience=RetryPolicy(attempts_max=2))
    assert answered(outcomes) == 128
    assert took_s <= 1.3 * 128 / 8 * REPLY_S
    assert narrow.refused <= 128


async def test_waiting_behind_a_long_reply_uses_up_no_attempts(clock, server):
    server.script(narrow := Narrow(1))
    outcomes, _ = await converse(2, patience=RetryPolicy(attempts_max=1))
    assert (answered(outcomes), narrow.refused) == (2, 3)


async def test_slow_refusals_are_not_taken_for_service(clock, server):
    async def slow_to_refuse(_):
        await trio.sleep(3)
        return refuses(429)

    server.script(slow_to_refuse)
    outcomes, _ = await converse(4, patience=RetryPolicy(attempts_max=3))
    assert [outcome.cause for outcome in outcomes] == ["unavailable"] * 4


async def test_a_server_with_room_gets_every_lane_at_once(clock, server):
    server.script(narrow := Narrow(256))
    outcomes, took_s = await converse(256)
    assert (answered(outcomes), max(narrow.loads), took_s) == (256, 256, REPLY_S)


async def test_concurrency_returns_when_the_server_has_room_again(clock, server, nursery):
    async def recover():
        await trio.sleep(2 * REPLY_S)
        narrow.room = 32

    server.script(narrow := Narrow(2))
    nursery.start_soon(recover)
    await converse(32, turns=3)
    assert max(narrow.loads) >= 28


async def test_chance_refusals_do_not_wear_concurrency_down(clock, server):
    narrow, chance = Narrow(16), random.Random(1)

    async def flaky(sent):
        return refuses(429) if chance.random() < 0.2 else await narrow(sent)

    server.script(flaky)
    outcomes, took_s = await converse(16, turns=8)
    assert answered(outcomes) == 128
    assert took_s <= 2 * 8 * REPLY_S


async def test_one_refusal_cools_every_lane_and_model(clock, server):
    arrivals = []

    async def noted(_):
        arrivals.append(trio.current_time())
        return says()

    server.script(refuses(429, headers={"retry-after": "20"}), noted)
    async with open_models(DEFAULTS) as models:
        await together(models, [*lanes(4), request(model="openai-chat/other")])
    assert len(arrivals) == 5
    assert min(arrivals) >= 20


@pytest.mark.parametrize(("status", "count", "requests_max"), [(429, 64, 64 + 8), (500, 4, 4 * 8)])
async def test_a_server_that_is_down_fails_every_lane_in_minutes(clock, server, status, count, requests_max):
    server.script(refuses(status))
    outcomes, took_s = await converse(count)
    assert {outcome.cause for outcome in outcomes} == {"unavailable"}
    assert len(server.bodies) <= requests_max
    assert took_s < 300


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(refuses(401), "unauthorized"), (refuses(429, {"error": {"code": "insufficient_quota"}}), "quota")],
)
async def test_a_bad_key_is_sent_once_until_it_may_have_been_mended(clock, server, answer, cause):
    server.script(answer)
    async with open_models(DEFAULTS) as models:
        outcomes = [*await together(models, lanes(64)), await models.reply(request())]
        assert ({outcome.cause for outcome in outcomes}, len(server.bodies)) == ({cause}, 1)
        await trio.sleep(RetryPolicy().refusal_memory_s + 1)
        await together(models, lanes(8))
        assert len(server.bodies) == 2
        await trio.sleep(RetryPolicy().refusal_memory_s + 1)
        server.script(says())
        assert answered(await together(models, lanes(8))) == 8


@pytest.mark.parametrize(("key", "rounds"), [("made-up", 2), ("", 1)])
async def test_only_a_key_needs_proving(clock, server, monkeypatch, key, rounds):
    async def silent(_):
        await trio.sleep(REPLY_S)
        return says()

    monkeypatch.setenv("OPENAI_API_KEY", key)
    server.script(silent)
    assert (await converse(8))[1] == rounds * REPLY_S


async def test_a_lane_that_is_paused_or_cancelled_holds_nobody_up(clock, server, nursery):
    async def unanswered(_):
        await trio.sleep_forever()

    async def pause(*retry):
        await retries(*retry)
        await trio.sleep_forever()

    retries = Retries()
    server.script(unanswered, refuses(429), says())
    async with open_models(DEFAULTS) as models:
        with trio.move_on_after(1):
            await models.reply(request(lane="cancelled"))
        nursery.start_soon(partial(models.reply, request(lane="paused", on_retry=pause)))
        await trio.sleep(1)
        assert (answered(await together(models, lanes(4))), len(retries)) == (4, 1)
