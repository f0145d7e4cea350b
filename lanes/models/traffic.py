"""All the requests to one provider: when each may go, and what its failure means for the others."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from math import inf

import trio

from lanes.models.concurrency import Concurrency
from lanes.models.faults import Fault, Throttled, Unreachable
from lanes.models.retries import RetryPolicy, wait_asked_s


@dataclass(slots=True, eq=False)
class Errand:
    """One request, through all its attempts."""

    began_at: float
    served: int
    """How many others had succeeded when it began or last failed."""
    sent_at: float = -inf
    served_when_sent: int = 0
    attempts: int = 0
    """Those that count against it."""
    wait_s: float | None = None
    """After a fault, the pause before another attempt. `None` if there is to be none."""


class Traffic:
    def __init__(self, patience: RetryPolicy, *, has_key: bool) -> None:
        self._patience = patience
        self._has_key = has_key
        self._key_is_unproven = has_key
        self._reached = False
        self._concurrency = Concurrency()
        self._in_flight: list[Errand] = []
        """Oldest first."""
        self._served = 0
        self._lone_faults = 0
        """In a row, each with no other request about that might yet succeed."""
        self._cool_at = -inf
        self._verdict: tuple[float, Fault] | None = None
        """The answer to every request that began before this time."""
        self._queue = trio.StrictFIFOLock()
        self._changed = trio.Event()

    def errand(self) -> Errand:
        return Errand(trio.current_time(), self._served)

    @asynccontextmanager
    async def attempt(self, errand: Errand) -> AsyncIterator[None]:
        """Waits for the errand's turn. A `Fault`, from here or from the block, leaves `errand.wait_s` set."""
        errand.wait_s = None
        await self._admit(errand)
        self._in_flight.append(errand)
        errand.sent_at, errand.served_when_sent = trio.current_time(), self._served
        try:
            yield
        except Fault as fault:
            self._note_contact(fault)
            if fault.cause == "unavailable":
                errand.wait_s = self._back_off(errand, fault)
            raise
        else:
            self._served += 1
            self._lone_faults = 0
        finally:
            self._in_flight.remove(errand)
            self._changed.set()

    def accepted(self) -> None:
        """A status line has come, and it is no refusal."""
        self._reached, self._key_is_unproven = True, False
        self._concurrency.widen()
        self._changed.set()

    async def _admit(self, errand: Errand) -> None:
        self._apply_verdict(errand)
        if not self._queue.locked() and self._opens_at() <= trio.current_time():
            return
        async with self._queue:
            self._apply_verdict(errand)
            while (opens_at := self._opens_at()) > trio.current_time():
                self._changed = trio.Event()
                with trio.move_on_at(opens_at):
                    await self._changed.wait()
                self._apply_verdict(errand)

    def _opens_at(self) -> float:
        if self._key_is_unproven and self._in_flight:
            return inf
        return max(self._cool_at, self._concurrency.room_at(len(self._in_flight), trio.current_time()))

    def _apply_verdict(self, errand: Errand) -> None:
        if self._verdict and errand.began_at <= self._verdict[0]:
            raise Fault(self._verdict[1].cause, self._verdict[1].text)

    def _note_contact(self, fault: Fault) -> None:
        self._reached |= not isinstance(fault, Unreachable)
        # After any other fault the rest go too: one at a time, they would each wait out a dead server.
        self._key_is_unproven = False
        if fault.cause in ("unauthorized", "quota"):
            self._verdict = trio.current_time() + self._patience.refusal_memory_s, fault
            self._key_is_unproven = self._has_key

    def _back_off(self, errand: Errand, fault: Fault) -> float | None:
        patience, now, asked_s = self._patience, trio.current_time(), wait_asked_s(fault)
        if asked_s > patience.retry_after_s_max:
            return None
        company = len(self._in_flight) - 1 + self._served - errand.served_when_sent
        self._lone_faults += not company
        cooldown_s = asked_s if company else patience.wait_s(self._lone_faults, asked_s)
        throttled = isinstance(fault, Throttled)
        if throttled:
            self._concurrency.narrow(company, sent_at=errand.sent_at, now=now, cooldown_s=cooldown_s)
        excused = throttled and self._is_serving_others(errand)
        errand.attempts += not excused
        errand.served = self._served

        if throttled and self._lone_faults >= patience.attempts_max:
            # Those in the queue would otherwise each use up their attempts, one after another.
            self._verdict = now, fault
        elif errand.attempts < (
            patience.attempts_max if self._reached else patience.first_contact_attempts_max
        ):
            self._cool_at = max(self._cool_at, now + cooldown_s)
            # The queue holds a throttled request until there is room, which a longer pause would leave idle.
            queued = excused or (throttled and errand.attempts == 1)
            return cooldown_s if queued else max(cooldown_s, patience.wait_s(errand.attempts, asked_s))
        # What comes next may be another model, which starts afresh.
        self._cool_at, self._lone_faults = max(self._cool_at, now + asked_s), 0
        return None

    def _is_serving_others(self, throttled: Errand) -> bool:
        """Another request has succeeded meanwhile, or was sent earlier and has not been refused."""
        return self._served > throttled.served or self._in_flight[0] is not throttled
