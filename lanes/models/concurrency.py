"""The limit on concurrent requests is learned from a server's throttling. There is no limit at first."""

from math import inf

HOLD_S_MIN = 2
HOLD_S_MAX = 120
HOLD_COOLDOWNS = 10
"""Trying a higher limit may cost every lane a cooldown. One try in ten cooldowns wastes at most a tenth of the time."""


class ConcurrencyLimit:
    def __init__(self) -> None:
        self._limit = inf
        self._ceiling = inf
        """The server was seen to accept this many requests. The limit cannot exceed it until `_held_until`."""
        self._held_from = self._held_until = -inf

    def next_slot_at(self, in_flight: int, now: float) -> float:
        """Return the time at which another request may start, assuming that none finishes before then."""
        if self._ceiling < inf and now >= self._held_until:
            self._ceiling = inf
            self.increase()
        if in_flight < self._limit:
            return now
        return self._held_until if self._ceiling < inf else inf

    def increase(self) -> None:
        """Add one for an accepted request. Without a ceiling, a full set of accepted requests doubles the limit."""
        self._limit = min(self._limit + 1, self._ceiling)

    def decrease(self, others: int, *, sent_at: float, now: float, cooldown_s: float) -> None:
        """Lower the limit after a request was throttled while `others` requests were served or still in flight."""
        self._limit = max(1, min(self._limit - 1, others))
        if self._ceiling == inf:
            self._held_from = now
            self._held_until = now + min(max(HOLD_COOLDOWNS * cooldown_s, HOLD_S_MIN), HOLD_S_MAX)
        # Only requests sent before the first throttling set the ceiling, or random 429s would keep lowering it.
        if sent_at <= self._held_from:
            # A request that is throttled on its own says nothing about how many may run together.
            self._ceiling = self._limit if others else inf
