"""The one way to the models. It keeps the budget, and pauses the job for a fault that is no lane's own."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NoReturn

import trio

from lanes.agent.attachments import Attachments
from lanes.models import Failure, Model, ModelFacts, Request, Response, facts_of, tokens_in
from oplog import History, Usage, ops
from oplog.providers import Price
from orchestrator.budget import Amount, cap_of, describe_cap, option_to_raise, output_that_fits
from orchestrator.session import Session
from orchestrator.state import SessionState

ROOMY_OUTPUT_TOKENS = 8192
"""Rather than start with less while others are in flight, a request waits for what they do not use."""
OUTPUT_TOKENS_MIN = 256
FALLBACK_S = 300
"""How long a model that has failed is passed over, so that each lane need not find out for itself."""
_NOTHING_INHERITED = History()


@dataclass(frozen=True)
class Pause:
    reason: str
    remedy: str = ""
    """The options with which a replay can go on."""
    misconfigured: bool = False


def in_its_place(request: Request, state: SessionState, attachments: Attachments) -> Request:
    """With what its lane does not know: the files that it refers to, and whom it shares a cache with."""
    lane = state.lanes[request.lane]
    return replace(
        request,
        history=attachments.spell_out(lane.id, request.history) if lane.spec.attached else request.history,
        cache_key=state.parent.id,
        shared=lane.inherited or (_NOTHING_INHERITED if lane.host else None),
        siblings=len(lane.host.round.lanes) if lane.host and lane.host.round else 1,
    )


class Gate:
    def __init__(self, session: Session, models: Model, pause: Callable[[Pause], None]) -> None:
        self._session = session
        self._settings = session.state.job.settings
        self._models = models
        self._pause = pause
        self._attachments = Attachments(session.state.job.base, session.contents, session.redact)
        self.facts: Callable[[str], ModelFacts] = cache(partial(facts_of, settings=self._settings))
        self.cap = cap_of(self._settings)
        self.spent = Amount.of(usage for lane in session.state.lanes.values() for usage in lane.usages)
        self._reserved: dict[str, Amount] = {}
        self._all_reserved = Amount()
        self._queue = trio.Lock()
        self._freed = trio.Event()
        self._closed_by: Pause | None = None
        self._passed_over_until: dict[str, float] = {}

    async def reply(self, request: Request) -> Response | Failure:
        fallback = self._settings.fallback_model if self._settings.fallback_model != request.model else None
        if not (fallback and trio.current_time() < self._passed_over_until.get(request.model, -1)):
            response = await self._send(request)
            if not (
                fallback and isinstance(response, Failure) and response.cause in ("unavailable", "quota")
            ):
                return await self._unless_pausing(response)
            self._passed_over_until[request.model] = trio.current_time() + FALLBACK_S
            self._session.observer.on_notice(f"Falling back to {fallback}. {response.detail}")
        return await self._unless_pausing(await self._send(replace(request, model=fallback)))

    async def release(self, lane: str) -> None:
        self._attachments.release(lane)
        await self._models.release(lane)

    async def _send(self, request: Request) -> Response | Failure:
        lane, facts = self._session.state.lanes[request.lane], self.facts(request.model)
        request = in_its_place(request, self._session.state, self._attachments)
        input_tokens = tokens_in(request.preamble, request.history)
        wanted = self._settings.request.output_max or facts.output_max

        async def on_retry(fault: str, wait_s: float, usage: Usage) -> None:
            self._charge(ops.Faulted(lane=lane.id, fault=fault, usage=usage, wait_s=round(wait_s, 3)))
            if usage.input or usage.output:
                self._unreserve(lane.id)
                await self._reserve(request, input_tokens, granted, at_least=granted)

        try:
            granted = await self._reserve(
                request, input_tokens, wanted, at_least=min(wanted, OUTPUT_TOKENS_MIN)
            )
            limit = granted if granted < wanted else None
            response = await self._models.reply(replace(request, on_retry=on_retry, output_max=limit))
        finally:
            self._unreserve(lane.id)
        if isinstance(response, Failure):
            self._charge(ops.Faulted(lane=lane.id, fault=response.detail, usage=response.usage))
        else:
            self.spent += Amount.of([response.usage])
        return response

    async def _reserve(self, request: Request, input_tokens: int, wanted: int, *, at_least: int) -> int:
        """The output limit that the request may start with. First come, first served."""
        price = self.facts(request.model).price_at(input_tokens)
        # Nearly always there is room and no queue, and then nothing need be waited for.
        async with (
            self._queue
            if self._queue.locked() or not self._has_room(input_tokens, wanted, price)
            else nullcontext()
        ):
            while True:
                room = self.cap - self.spent - self._all_reserved
                fits = min(wanted, output_that_fits(room, input_tokens, price))
                enough = max(at_least, min(wanted, ROOMY_OUTPUT_TOKENS)) if self._reserved else at_least
                if self._closed_by is None and fits >= enough:
                    self._reserved[request.lane] = Amount.at_worst(input_tokens, int(fits), price)
                    self._all_reserved += self._reserved[request.lane]
                    return int(fits)
                if not self._reserved:
                    reason = f"The budget of {describe_cap(self.cap, price)} does not cover another request."
                    await self._close(Pause(reason, option_to_raise(room, input_tokens, at_least, price)))
                self._freed = trio.Event()
                await self._freed.wait()

    def _has_room(self, input_tokens: int, wanted: int, price: Price | None) -> bool:
        room = self.cap - self.spent - self._all_reserved
        return self._closed_by is None and output_that_fits(room, input_tokens, price) >= wanted

    def _unreserve(self, lane: str) -> None:
        self._all_reserved -= self._reserved.pop(lane, Amount())
        self._freed.set()

    def _charge(self, fault: ops.Faulted) -> None:
        self._session.record(fault)
        self.spent += Amount.of([fault.usage])

    async def _unless_pausing(self, response: Response | Failure) -> Response | Failure:
        if isinstance(response, Failure) and response.cause in ("unauthorized", "quota"):
            self._closed_by = self._closed_by or Pause(
                response.detail, misconfigured=response.cause == "unauthorized"
            )
            async with self._queue:
                while self._reserved:
                    self._freed = trio.Event()
                    await self._freed.wait()
                await self._close(self._closed_by)
        return response

    async def _close(self, pause: Pause) -> NoReturn:
        """Only with nothing in flight: a reply that has been paid for is waited for."""
        self._pause(self._closed_by or pause)
        await trio.sleep_forever()
