"""How long to wait for a server, and when to give up on it."""

import random
import re
import time
from contextlib import suppress
from dataclasses import dataclass

from lanes.models.faults import Fault

_WAIT_IN_WORDS = re.compile(
    r"(?:try again|retry) (?:in|after) (?:(\d+)m(?!s))?(\d+(?:\.\d+)?) ?(ms|s)", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    attempts_max: int = 8
    first_contact_attempts_max: int = 3
    """A server that was never reached is more likely mistyped than busy."""
    first_wait_s: float = 0.5
    backoff_s_max: float = 30
    retry_after_s_max: float = 600
    refusal_memory_s: float = 60
    """How long a refused key or a spent quota answers for requests that were never sent."""
    head_start_s: float = 15
    """The longest that lanes wait for a sibling to warm the cache."""
    connect_s: float = 15
    stall_s: float = 600
    """Between bytes. A local server is silent while it queues a request and reads its prompt."""
    attempt_s: float = 3600
    """For a whole reply, since keep-alives can hide a stall for ever."""

    def wait_s(self, faults: int, asked_s: float = 0) -> float:
        """The pause after so many faults in a row."""
        backoff_s = min(self.first_wait_s * 2.0 ** min(faults - 1, 32), self.backoff_s_max)
        # The jitter goes on top: lanes that were refused together must not return together.
        return max(asked_s, backoff_s / 2) + random.uniform(0, backoff_s / 2)


def wait_asked_s(fault: Fault) -> float:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0, float(fault.headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(fault.headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(fault.headers["retry-after"]).timestamp() - time.time())
    # An error inside a stream has no headers.
    if words := _WAIT_IN_WORDS.search(fault.text):
        return 60 * int(words[1] or 0) + float(words[2]) / (1000 if words[3] == "ms" else 1)
    return 0
