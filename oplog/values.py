"""What every logged value has in common."""

import os
from typing import Annotated
from urllib.parse import quote, unquote_to_bytes

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer


class Value(BaseModel):
    # Deferred, so that a command pays only for the validators that it uses.
    model_config = ConfigDict(frozen=True, defer_build=True)


def storable(text: str) -> str:
    """`text` with any undecodable bytes spelled out, since JSON cannot hold them."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _escape(text: str) -> str:
    return text if storable(text) == text else "\0" + quote(os.fsencode(text))


def _unescape(text: object) -> object:
    escaped = isinstance(text, str) and text.startswith("\0")
    return os.fsdecode(unquote_to_bytes(str(text)[1:])) if escaped else text


OsText = Annotated[str, BeforeValidator(_unescape), PlainSerializer(_escape, when_used="json")]
"""A path or a command, which need not be UTF-8. Neither can hold NUL, so NUL marks the escaped form."""
