"""How many requests a server takes at once, learnt from its throttling. Until then, any number."""

from math import inf

HOLD_S_MIN = 2
HOLD_S_MAX = 120
HOLD_COOLDOWNS = 10
"""A probe that fails costs every lane a cooldown, so probing this seldom wastes a tenth at most."""


class Concurrency:
    def __init__(self) -> None:
        self._limit = inf
        self._ceiling = inf
        """What the server was seen to take. The limit stays under it while the hold lasts."""
        self._held_from = self._held_until = -inf

    def room_at(self, in_flight: int, now: float) -> float:
        """When another request may go, if none ends first."""
        if self._ceiling < inf and now >= self._held_until:
            self._ceiling = inf
            self.widen()
        if in_flight < self._limit:
            return now
        return self._held_until if self._ceiling < inf else inf

    def widen(self) -> None:
        """For each request that is accepted, so that with no ceiling the limit doubles in a round."""
        self._limit = min(self._limit + 1, self._ceiling)

    def narrow(self, company: int, *, sent_at: float, now: float, cooldown_s: float) -> None:
        """A request was throttled, while `company` others were served or are still in flight."""
        self._limit = max(1, min(self._limit - 1, company))
        if self._ceiling == inf:
            self._held_from = now
            self._held_until = now + min(max(HOLD_COOLDOWNS * cooldown_s, HOLD_S_MIN), HOLD_S_MAX)
        # Only the burst that began the hold sets the ceiling, or chance refusals would ratchet it down.
        if sent_at <= self._held_from:
            # A request that is refused alone says nothing of how many may go together.
            self._ceiling = self._limit if company else inf
