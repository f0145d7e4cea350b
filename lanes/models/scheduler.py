"""The scheduler decides when each request to one provider may start, and how its failure affects the others."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from math import inf

import trio

from lanes.models.concurrency import ConcurrencyLimit
from lanes.models.errors import ProviderError, Throttled, Unreachable
from lanes.models.retries import RetryPolicy, retry_after_s


@dataclass(slots=True, eq=False)
class RetryState:
    """One request keeps this state across all its attempts."""

    began_at: float
    successes: int
    """The scheduler had counted this many successes when the request began or last failed."""
    sent_at: float = -inf
    successes_when_sent: int = 0
    counted_attempts: int = 0
    wait_s: float | None = None
    """After an error, the request waits this long and is retried. `None` means that it is not retried."""


class RequestScheduler:
    def __init__(self, policy: RetryPolicy, *, has_key: bool) -> None:
        self._policy = policy
        self._has_key = has_key
        self._key_unverified = has_key
        self._reached = False
        self._concurrency = ConcurrencyLimit()
        self._in_flight: list[RetryState] = []
        """The oldest request comes first."""
        self._successes = 0
        self._lone_errors = 0
        """This counts consecutive errors that came while no other request was in flight or had just succeeded."""
        self._cooldown_until = -inf
        self._shared_error: tuple[float, ProviderError] | None = None
        """Every request that began before this time fails with this error, without being sent."""
        self._queue = trio.StrictFIFOLock()
        self._changed = trio.Event()

    def new_request(self) -> RetryState:
        return RetryState(trio.current_time(), self._successes)

    @asynccontextmanager
    async def attempt(self, state: RetryState) -> AsyncIterator[None]:
        """Wait until the request may start. After a `ProviderError`, `state.wait_s` says whether to retry."""
        state.wait_s = None
        await self._wait_for_turn(state)
        self._in_flight.append(state)
        state.sent_at, state.successes_when_sent = trio.current_time(), self._successes
        try:
            yield
        except ProviderError as error:
            self._record_error(error)
            if error.cause == "unavailable":
                state.wait_s = self._back_off(state, error)
            raise
        else:
            self._successes += 1
            self._lone_errors = 0
        finally:
            self._in_flight.remove(state)
            self._changed.set()

    def record_accepted(self) -> None:
        """Record that the server answered a request with a success status."""
        self._reached, self._key_unverified = True, False
        self._concurrency.increase()
        self._changed.set()

    async def _wait_for_turn(self, state: RetryState) -> None:
        self._raise_shared_error(state)
        if not self._queue.locked() and self._next_start_at() <= trio.current_time():
            return
        async with self._queue:
            self._raise_shared_error(state)
            while (start_at := self._next_start_at()) > trio.current_time():
                self._changed = trio.Event()
                with trio.move_on_at(start_at):
                    await self._changed.wait()
                self._raise_shared_error(state)

    def _next_start_at(self) -> float:
        if self._key_unverified and self._in_flight:
            return inf
        slot_at = self._concurrency.next_slot_at(len(self._in_flight), trio.current_time())
        return max(self._cooldown_until, slot_at)

    def _raise_shared_error(self, state: RetryState) -> None:
        if self._shared_error and state.began_at <= self._shared_error[0]:
            raise ProviderError(self._shared_error[1].cause, self._shared_error[1].text)

    def _record_error(self, error: ProviderError) -> None:
        self._reached |= not isinstance(error, Unreachable)
        # Only a key or quota error keeps requests going one at a time. On a dead server, that would take far too long.
        self._key_unverified = False
        if error.cause in ("unauthorized", "quota"):
            self._shared_error = trio.current_time() + self._policy.refusal_memory_s, error
            self._key_unverified = self._has_key

    def _back_off(self, state: RetryState, error: ProviderError) -> float | None:
        policy, now, asked_s = self._policy, trio.current_time(), retry_after_s(error)
        if asked_s > policy.retry_after_s_max:
            return None
        others = len(self._in_flight) - 1 + self._successes - state.successes_when_sent
        if not others:
            self._lone_errors += 1
        cooldown_s = asked_s if others else policy.wait_s(self._lone_errors, asked_s)
        throttled = isinstance(error, Throttled)
        if throttled:
            self._concurrency.decrease(others, sent_at=state.sent_at, now=now, cooldown_s=cooldown_s)
        # Throttling uses up no attempt if another request has succeeded since, or an older one is still running.
        is_free_retry = throttled and (self._successes > state.successes or self._in_flight[0] is not state)
        if not is_free_retry:
            state.counted_attempts += 1
        state.successes = self._successes
        attempts_max = policy.attempts_max if self._reached else policy.first_contact_attempts_max
        if throttled and self._lone_errors >= policy.attempts_max:
            # Fail the queued requests too, or each would use up all its attempts, one request after another.
            self._shared_error = now, error
        elif state.counted_attempts < attempts_max:
            self._cooldown_until = max(self._cooldown_until, now + cooldown_s)
            # A throttled request waits in the queue for a free slot anyway. A longer wait would leave slots idle.
            if is_free_retry or (throttled and state.counted_attempts == 1):
                return cooldown_s
            return max(cooldown_s, policy.wait_s(state.counted_attempts, asked_s))
        # The request has failed for good. The next may be for another model, so the error count is reset.
        self._cooldown_until, self._lone_errors = max(self._cooldown_until, now + asked_s), 0
        return None
