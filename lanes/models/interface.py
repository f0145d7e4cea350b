"""What a lane needs of a model."""

from collections.abc import Callable
from dataclasses import dataclass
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
    on_retry: Callable[[str, float], None] | None = None
    """Called with the fault and the seconds to wait, before the request is sent again."""


@dataclass(frozen=True, slots=True)
class Response:
    reply: Reply
    usage: Usage


@dataclass(frozen=True, slots=True)
class Failure:
    """A request that retrying did not or cannot mend."""

    cause: Literal["unavailable", "unauthorized", "quota", "overflow", "rejected"]
    detail: str
    """One line that names the cause and the next step."""


class Model(Protocol):
    async def reply(self, request: Request) -> Response | Failure: ...

    async def release(self, lane: str) -> None:
        """The lane has ended: close its connection."""
