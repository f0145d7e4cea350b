"""What a lane needs of a model."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

from oplog import History, Preamble, Reply, Usage


@dataclass(frozen=True, slots=True)
class Request:
    lane: str
    model: str
    """`PROVIDER/NAME`."""
    preamble: Preamble
    history: History
    on_text: Callable[[str], None] | None = None
    """Called with each piece of the reply as it streams in. Pieces are shown, never logged."""
    on_retry: Callable[[str, float, Usage], Awaitable[None]] | None = None
    """Awaited with the fault, the seconds to wait and what the failed attempt cost. It may block for ever."""
    output_max: int | None = None
    """The budget's limit for this reply. The smaller of it and the user's is sent."""
    cache_key: str = ""
    """One for the whole session."""
    shared: History | None = None
    """The node of `history` that the lane forked from."""
    siblings: int = 1
    """How many lanes fork from `shared`, this one among them."""


@dataclass(frozen=True, slots=True)
class Response:
    reply: Reply
    usage: Usage
    output_max: int | None = None
    """The request's, which is logged so that the request can be rebuilt."""


@dataclass(frozen=True, slots=True)
class Failure:
    """A request that retrying did not or cannot mend."""

    cause: Literal["unavailable", "unauthorized", "quota", "overflow", "rejected"]
    detail: str
    """One line that names the cause and the next step."""
    usage: Usage = field(default_factory=Usage)
    """What the last attempt cost."""


class Model(Protocol):
    async def reply(self, request: Request) -> Response | Failure: ...

    async def release(self, lane: str) -> None:
        """The lane has ended: close its connection."""
