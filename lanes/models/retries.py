"""The retry policy says how long to wait for a server, and when to give up on it."""

import random
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from lanes.models.errors import ProviderError

_WAIT_IN_MESSAGE = re.compile(
    r"(?:try again|retry) (?:in|after) (?:(\d+)m(?!s))?(\d+(?:\.\d+)?) ?(ms|s)", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    attempts_max: int = 8
    first_contact_attempts_max: int = 3
    """A server that was never reached gets fewer attempts: a mistyped URL is more likely than a busy server."""
    first_wait_s: float = 0.5
    backoff_s_max: float = 30
    retry_after_s_max: float = 600
    refusal_memory_s: float = 60
    """After a rejected key or an exhausted quota, new requests fail for this long without being sent."""
    warming_wait_s: float = 15
    """Lanes wait at most this long for a sibling to warm the prompt cache."""
    connect_s: float = 15
    stall_s: float = 600
    """A stream may be silent this long. A local server sends nothing while it queues a request and reads the prompt."""
    error_body_s: float = 5
    """The status alone is enough to classify an error, so its body gets only this long."""
    attempt_s: float = 3600
    """A whole reply may take this long. Without this limit, keep-alives could hide a stall for ever."""

    def wait_s(self, failures: int, asked_s: float = 0) -> float:
        """Return the wait after `failures` failures in a row. It is at least `asked_s`, which the server asked for."""
        backoff_s = min(self.first_wait_s * 2.0 ** min(failures - 1, 32), self.backoff_s_max)
        # Jitter is added even to `asked_s`, so that lanes that failed together do not all retry together.
        return max(asked_s, backoff_s / 2) + random.uniform(0, backoff_s / 2)


def retry_after_s(error: ProviderError) -> float:
    with suppress(KeyError, ValueError):
        return max(0, float(error.headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(error.headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(error.headers["retry-after"]).timestamp() - time.time())
    # An error inside a stream has no headers, but its message may say how long to wait.
    if match := _WAIT_IN_MESSAGE.search(error.text):
        return 60 * int(match[1] or 0) + float(match[2]) / (1000 if match[3] == "ms" else 1)
    return 0
