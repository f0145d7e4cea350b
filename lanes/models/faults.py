"""Why a request failed, and whether to send it again."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import orjson

Cause = Literal["unavailable", "unauthorized", "quota", "overflow", "rejected"]

_QUOTA = re.compile(
    r"insufficient_quota|billing_hard_limit|credit balance is too low|API usage limits|spend(ing)?.(limit|cap)",
    re.IGNORECASE,
)
_THROTTLED = re.compile(r"rate.?limit|throttl|too many requests|overloaded", re.IGNORECASE)
_OVER_THE_RATE = re.compile(r"request too large for", re.IGNORECASE)
_OVERFLOW = re.compile(
    r"prompt (is )?too long|request_too_large|exceeds the context window|context_length_exceeded"
    r"|maximum context length|input token count.{0,40}exceeds the maximum"
    r"|exceeds the available context size|greater than the context length|exceed context limit",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"invalid_api_key|authentication_error|api key not valid", re.IGNORECASE)


class Fault(Exception):
    """One attempt's failure. Only an `unavailable` one is worth another attempt."""

    def __init__(self, cause: Cause, text: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(cause)
        self.cause: Cause = cause
        self.text = text
        """In part the server's words, so it may quote a key."""
        self.headers = headers or {}


class Unreachable(Fault):
    """No connection was made."""


class Throttled(Fault):
    """The server has too much to do, which is a reason to send it less."""


def classify(body: str, status: int | None = None, headers: Mapping[str, str] | None = None) -> Fault:
    """The fault in an error response or, with no `status`, in an error that followed a 200."""
    error = _error_in(body)
    message = str(error.get("message") or error.get("detail") or body).strip()
    codes = [error.get(name) for name in ("status_code", "code", "type", "status")]
    claimed = next((int(str(code)) for code in codes if re.fullmatch(r"[45]\d\d", str(code))), None)
    words = f"{codes} {message}"
    cause = _cause(status or claimed, words)
    advice = (headers or {}).get("x-should-retry")
    if cause in ("unavailable", "rejected") and advice in ("true", "false"):
        cause = "unavailable" if advice == "true" else "rejected"
    parts = (f"HTTP {status}" if status else "", message)
    throttled = cause == "unavailable" and (
        (status or claimed) in (429, 503, 529) or _THROTTLED.search(words)
    )
    return (Throttled if throttled else Fault)(cause, ": ".join(filter(None, parts)), headers)


def _error_in(body: str) -> dict[str, Any]:
    try:
        found = orjson.loads(body)
    except orjson.JSONDecodeError:
        return {}
    if isinstance(found, list) and found:
        found = found[0]
    if isinstance(found, dict):
        found = found.get("error") or found
    return found if isinstance(found, dict) else {"message": found}


def _cause(status: int | None, words: str) -> Cause:
    if status == 402 or _QUOTA.search(words):
        return "quota"
    if status in (401, 403) or _BAD_KEY.search(words):
        return "unauthorized"
    # One request that is more than a minute's allowance comes as a 429, but no wait would let it through.
    if _OVER_THE_RATE.search(words):
        return "overflow"
    # Before overflow, because some servers throttle with talk of too many tokens.
    if status == 429 or _THROTTLED.search(words):
        return "unavailable"
    if status == 413 or _OVERFLOW.search(words):
        return "overflow"
    # Groq answers 400 when the model misspells a call, which another sample may not.
    if "tool_use_failed" in words:
        return "unavailable"
    if status is None:
        return "rejected" if re.search("invalid_(request|prompt)", words) else "unavailable"
    return "unavailable" if status in (408, 409) or (status >= 500 and status != 501) else "rejected"
