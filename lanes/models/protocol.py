"""Each API protocol implements this interface. Connections, retries, caching and prices are common to all."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import orjson

from lanes.models.presets import Provider
from lanes.models.stream_parser import Json, StreamParser, is_json_object
from oplog import Message, ToolCall, ToolSpec


@dataclass(frozen=True, slots=True)
class BodyOptions:
    """A request carries these options besides its conversation. An option that is `None` is not sent."""

    name: str
    tools: tuple[ToolSpec, ...]
    effort: str | None
    temperature: float | None
    output_max: int | None
    cache_key: str | None


class EncodedMessage(NamedTuple):
    is_reply: bool
    data: bytes
    """The data is zero or more JSON values, separated by commas."""


class ApiProtocol(ABC):
    url_path: ClassVar[str]
    parser: ClassVar[type[StreamParser]]
    valid_call_id: ClassVar[re.Pattern[str]]
    needs_output_max: ClassVar[bool] = False

    def __init__(self, provider: Provider) -> None:
        self._provider = provider

    def headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def fields(self, options: BodyOptions) -> Json: ...

    @abstractmethod
    def encode(self, message: Message) -> bytes:
        """The result is cached, so it must depend only on `message`. Other models' reasoning is already removed."""

    @abstractmethod
    def add_cache_mark(self, data: bytes, mark: bytes) -> bytes:
        """Add the JSON field `mark` to the last block of an encoded prompt or tool result."""

    @abstractmethod
    def conversation(self, system: str, system_mark: bytes, messages: Sequence[EncodedMessage]) -> bytes:
        """Encode the conversation fields. They go last in the body, so that siblings' requests differ only at the end."""


def valid_arguments(call: ToolCall) -> str:
    """Wrap arguments that are not JSON. Servers parse past calls, and would reject every later request."""
    if is_json_object(call.arguments):
        return call.arguments
    return orjson.dumps({"invalid_json": call.arguments}).decode()


def mark_string_field(data: bytes, field: bytes, part_type: bytes, mark: bytes) -> bytes:
    """A string cannot carry a cache mark, so turn the object's last field, a string, into a list of one marked part."""
    head, name, text = data[:-1].partition(b'"%b":' % field)
    return b'%b%b[{"type":"%b","text":%b,%b}]}' % (head, name, part_type, text, mark)
