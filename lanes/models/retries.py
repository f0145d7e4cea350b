"""How long to wait for a server, and when to give up on it."""

import random
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from lanes.models.faults import Fault


@dataclass(frozen=True, slots=True)
class Patience:
    attempts_max: int = 8
    first_contact_attempts_max: int = 3
    """A server that was never reached is more likely mistyped than busy."""
    first_wait_s: float = 0.5
    backoff_s_max: float = 30
    retry_after_s_max: float = 600
    connect_s: float = 15
    stall_s: float = 600
    """Between bytes. A local server is silent while it queues a request and reads its prompt."""
    attempt_s: float = 3600
    """For a whole reply, since keep-alives can hide a stall for ever."""

    def wait_s(self, fault: Fault, attempts: int) -> float | None:
        """The pause before another attempt, or `None` if there is to be none."""
        asked_s = retry_after_s(fault.headers)
        if fault.cause != "unavailable" or attempts >= self.attempts_max or asked_s > self.retry_after_s_max:
            return None
        backoff_s = min(self.first_wait_s * 2.0 ** (attempts - 1), self.backoff_s_max)
        # The jitter goes on top: lanes that were refused together must not return together.
        return max(asked_s, backoff_s / 2) + random.uniform(0, backoff_s / 2)


def retry_after_s(headers: Mapping[str, str]) -> float:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0
