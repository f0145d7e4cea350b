"""A lane calls a model through this interface."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from math import inf
from typing import Protocol

from lanes.models.errors import Cause
from oplog import History, Preamble, Reply, Usage


@dataclass(frozen=True, slots=True)
class Request:
    lane: str
    model: str
    """The model is named as `PROVIDER/NAME`."""
    preamble: Preamble
    history: History
    on_text: Callable[[str], None] | None = None
    """This callback gets each piece of the reply as it streams in. Pieces are shown, but never logged."""
    on_retry: Callable[[str, float, Usage], Awaitable[None]] | None = None
    """This callback gets the error, the seconds to wait and the failed attempt's usage. It may block for ever."""
    output_max: int | None = None
    """The budget allows this many output tokens. The user's own limit is sent instead if it is smaller."""
    output_affordable: float = inf
    """A server may ignore the output limit, or be sent none. Its reply is dropped at about this many tokens."""
    cache_key: str = ""
    """All the requests of a session have the same cache key."""
    shared: History | None = None
    """The lane forked from this prefix of `history`."""
    siblings: int = 1
    """This many lanes fork from `shared`, including this lane."""


@dataclass(frozen=True, slots=True)
class Response:
    reply: Reply
    usage: Usage
    output_max: int | None = None
    """The request's `output_max` is repeated here and logged, so that the request can be rebuilt."""


@dataclass(frozen=True, slots=True)
class Failure:
    """The request failed, and retrying did not help or cannot help."""

    cause: Cause
    detail: str
    """The detail is one line that names the cause and the next step."""
    usage: Usage = field(default_factory=Usage)
    """The usage covers only the last attempt."""


class Model(Protocol):
    async def reply(self, request: Request) -> Response | Failure: ...

    async def release(self, lane: str) -> None:
        """Close the connection of a lane that has ended."""
