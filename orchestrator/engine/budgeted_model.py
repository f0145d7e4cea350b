"""Every request passes through here. It keeps the budget, and pauses the job for a fault that would hit every lane."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache, partial

import trio

from lanes.agent.attachments import Attachments
from lanes.models import Failure, Model, ModelFacts, Request, Response, facts_of, tokens_in
from oplog import History, Price, StorageError, Usage, ops
from orchestrator.engine.budget import (
    Amount,
    cap_of,
    describe_cap,
    option_to_raise,
    output_that_fits,
    worst_usage,
)
from orchestrator.engine.pausing import Pause, Pauser
from orchestrator.session import SessionState
from orchestrator.session.writer import Session

ROOMY_OUTPUT_TOKENS = 8192
"""While others are in flight, a request waits for their unused reservations rather than start with less."""
OUTPUT_TOKENS_MIN = 256
OUTPUT_TOKENS_A_SECOND_MAX = 300
FALLBACK_S = 300
"""A model that has failed is skipped for this long, so that each lane need not find that out for itself."""
_NOTHING_INHERITED = History()


def complete_request(request: Request, state: SessionState, attachments: Attachments) -> Request:
    """Add what a lane does not know itself: the text of its attached files, and which lanes share its cache."""
    lane = state.lanes[request.lane]
    return replace(
        request,
        history=attachments.expand(lane.id, request.history) if lane.spec.attached else request.history,
        cache_key=state.parent.id,
        shared=lane.dialogue.inherited or (_NOTHING_INHERITED if lane.parent else None),
        siblings=len(lane.parent.round.lanes) if lane.parent and lane.parent.round else 1,
    )


class BudgetedModel:
    def __init__(self, session: Session, models: Model, pauser: Pauser) -> None:
        self._session = session
        self._settings = session.state.job.settings
        self._models = models
        self._pauser = pauser
        self._attachments = Attachments(session.state.job.base, session.contents, session.redact)
        self.facts: Callable[[str], ModelFacts] = cache(partial(facts_of, settings=self._settings))
        self.cap = cap_of(self._settings)
        self.spent = Amount.of(usage for lane in session.state.lanes.values() for usage in lane.usages)
        self._reserved: dict[str, Amount] = {}
        self._all_reserved = Amount()
        self._queue = trio.Lock()
        self._freed = trio.Event()
        self._closed_by: Pause | None = None
        self._skipped_until: dict[str, float] = {}

    async def reply(self, request: Request) -> Response | Failure:
        fallback = self._settings.fallback_model if self._settings.fallback_model != request.model else None
        if not (fallback and trio.current_time() < self._skipped_until.get(request.model, -1)):
            response = await self._send(request)
            if not (
                fallback and isinstance(response, Failure) and response.cause in ("unavailable", "quota")
            ):
                return await self._unless_pausing(response)
            self._skipped_until[request.model] = trio.current_time() + FALLBACK_S
            self._session.observer.on_notice(f"Falling back to {fallback}. {response.detail}")
        return await self._unless_pausing(await self._send(replace(request, model=fallback)))

    async def release(self, lane: str) -> None:
        self._attachments.release(lane)
        await self._models.release(lane)

    async def _send(self, request: Request) -> Response | Failure:
        lane, facts = self._session.state.lanes[request.lane], self.facts(request.model)
        request = complete_request(request, self._session.state, self._attachments)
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
            room = self.cap - self.spent - self._all_reserved
            affordable = granted + max(0, output_that_fits(room, 0, facts.price_at(input_tokens)))
            request = replace(request, on_retry=on_retry, output_max=limit, output_affordable=affordable)
            response = await self._send_reserved(request, input_tokens, granted)
        finally:
            self._unreserve(lane.id)
        if isinstance(response, Failure):
            self._charge(ops.Faulted(lane=lane.id, fault=response.detail, usage=response.usage))
        else:
            self.spent += Amount.of([response.usage])
        return response

    async def _send_reserved(self, request: Request, input_tokens: int, granted: int) -> Response | Failure:
        """Send a request so that it is paid for in the log, however it is cut off."""
        price, began = self.facts(request.model).price_at(input_tokens), trio.current_time()
        self._session.append(ops.Reserved(lane=request.lane, usage=worst_usage(input_tokens, granted, price)))
        try:
            await self._session.sync()
            return await self._models.reply(request)
        except trio.Cancelled:
            # The provider stops when the connection closes, so the time bounds what it can have written.
            written = OUTPUT_TOKENS_MIN * 2 + int((trio.current_time() - began) * OUTPUT_TOKENS_A_SECOND_MAX)
            usage = worst_usage(input_tokens, min(granted, written), price)
            with suppress(StorageError):
                self._charge(
                    ops.Faulted(lane=request.lane, fault="The request was interrupted.", usage=usage)
                )
            raise

    async def _reserve(self, request: Request, input_tokens: int, wanted: int, *, at_least: int) -> int:
        """Reserve a request's worst case, in order of arrival, and return the output limit that it may use."""
        price = self.facts(request.model).price_at(input_tokens)
        # Nearly always there is room and no queue, and then taking the lock would only cost time.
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
                    pause = Pause(reason, option_to_raise(room, input_tokens, at_least, price))
                    await self._pauser.pause(self._closed_by or pause)
                self._freed = trio.Event()
                await self._freed.wait()

    def _has_room(self, input_tokens: int, wanted: int, price: Price | None) -> bool:
        room = self.cap - self.spent - self._all_reserved
        return self._closed_by is None and output_that_fits(room, input_tokens, price) >= wanted

    def _unreserve(self, lane: str) -> None:
        self._all_reserved -= self._reserved.pop(lane, Amount())
        self._freed.set()

    def _charge(self, fault: ops.Faulted) -> None:
        self._session.append(fault)
        self.spent += Amount.of([fault.usage])

    async def _unless_pausing(self, response: Response | Failure) -> Response | Failure:
        if isinstance(response, Failure) and response.cause in ("unauthorized", "quota"):
            self._closed_by = self._closed_by or Pause(
                response.detail, misconfigured=response.cause == "unauthorized"
            )
            # Requests in flight have been paid for, so the job pauses only once they have ended.
            async with self._queue:
                while self._reserved:
                    self._freed = trio.Event()
                    await self._freed.wait()
                await self._pauser.pause(self._closed_by)
        return response
