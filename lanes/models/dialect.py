"""What tells one provider's protocol from another's. Connections, retries and deadlines are shared."""

from collections.abc import Sequence
from typing import Protocol

from lanes.models.interface import Request, Response
from oplog import Message, Preamble


class Assembly(Protocol):
    """One reply, being put together from server-sent events."""

    def feed(self, data: str) -> Response | None:
        """Take an event's data, and return the response at the terminal one. Raises `Fault`."""


class Dialect(Protocol):
    path: str
    """Of the endpoint, below the provider's base URL."""

    def headers(self, key: str) -> dict[str, str]: ...

    def encode(self, message: Message, model: str) -> bytes:
        """One message as `model` is to see it. The result is cached, so it may depend on nothing else."""

    def body(self, name: str, preamble: Preamble, messages: Sequence[bytes]) -> bytes: ...

    def assembly(self, request: Request, *, turn: int, sent_bytes: int) -> Assembly:
        """`turn` seeds any ID that must be invented, and `sent_bytes` any usage that must be estimated."""
