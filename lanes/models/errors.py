"""This module classifies a provider's errors, which decides whether a request is retried."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from lanes.files.nesting import load_json

Cause = Literal["unavailable", "unauthorized", "quota", "overflow", "rejected", "unusable"]

_QUOTA = re.compile(
    r"insufficient_quota|billing_hard_limit|credit balance is too low|API usage limits|spend(ing)?.(limit|cap)",
    re.IGNORECASE,
)
_THROTTLED = re.compile(r"rate.?limit|throttl|too many requests|overloaded", re.IGNORECASE)
_LARGER_THAN_RATE_LIMIT = re.compile(r"request too large for", re.IGNORECASE)
_OVERFLOW = re.compile(
    r"prompt (is )?too long|request_too_large|exceeds the context window|context_length_exceeded"
    r"|maximum context length|input token count.{0,40}exceeds the maximum"
    r"|exceeds the available context size|greater than the context length|exceed context limit",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"invalid_api_key|authentication_error|api key not valid", re.IGNORECASE)


class ProviderError(Exception):
    """One attempt at a request failed. A retry can help only if the cause is `unavailable`."""

    def __init__(self, cause: Cause, text: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(cause)
        self.cause: Cause = cause
        self.text = text
        """The text includes the server's message, which may quote an API key."""
        self.headers = headers or {}


class Unreachable(ProviderError):
    """No connection was made."""


class Throttled(ProviderError):
    """The server is overloaded or rate-limiting, so it should get fewer requests at once."""


def incomplete_stream_error() -> ProviderError:
    return ProviderError("unavailable", "the stream ended before the reply did")


def endless_reply_error(excess: str) -> ProviderError:
    """It is not retried: each attempt would cost as much as a reply can, and would most likely end the same way."""
    return ProviderError("unusable", f"it did not end within {excess}")


def classify(body: str, status: int | None = None, headers: Mapping[str, str] | None = None) -> ProviderError:
    """Classify an error response. `status` is `None` for an error that arrived in the body of a 200 response."""
    error = _parse_error(body)
    message = str(error.get("message") or error.get("detail") or body).strip()
    codes = [error.get(name) for name in ("status_code", "code", "type", "status")]
    body_status = next((int(str(code)) for code in codes if re.fullmatch(r"[45]\d\d", str(code))), None)
    details = f"{codes} {message}"
    cause = _cause(status or body_status, details)
    should_retry = (headers or {}).get("x-should-retry")
    if cause in ("unavailable", "rejected") and should_retry in ("true", "false"):
        cause = "unavailable" if should_retry == "true" else "rejected"
    text = ": ".join(filter(None, (f"HTTP {status}" if status else "", message)))
    if cause == "unavailable" and ((status or body_status) in (429, 503, 529) or _THROTTLED.search(details)):
        return Throttled(cause, text, headers)
    return ProviderError(cause, text, headers)


def _parse_error(body: str) -> dict[str, Any]:
    try:
        found = load_json(body)
    except ValueError:
        return {}
    if isinstance(found, list) and found:
        found = found[0]
    if isinstance(found, dict):
        found = found.get("error") or found
    return found if isinstance(found, dict) else {"message": found}


def _cause(status: int | None, details: str) -> Cause:
    if status == 402 or _QUOTA.search(details):
        return "quota"
    if status in (401, 403) or _BAD_KEY.search(details):
        return "unauthorized"
    # A single request that exceeds the tokens-per-minute limit gets a 429, but waiting would never help it.
    if _LARGER_THAN_RATE_LIMIT.search(details):
        return "overflow"
    # Throttling is tested before overflow, because some servers' throttling messages speak of too many tokens.
    if status == 429 or _THROTTLED.search(details):
        return "unavailable"
    if status == 413 or _OVERFLOW.search(details):
        return "overflow"
    # Groq answers 400 when the model writes a malformed tool call. A retry may produce a valid one.
    if "tool_use_failed" in details:
        return "unavailable"
    if status is None:
        return "rejected" if re.search("invalid_(request|prompt)", details) else "unavailable"
    return "unavailable" if status in (408, 409) or (status >= 500 and status != 501) else "rejected"
