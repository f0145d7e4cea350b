"""What every logged value has in common."""

from typing import Annotated
from urllib.parse import quote, unquote

from pydantic import AfterValidator, BaseModel, ConfigDict, PlainSerializer, ValidationInfo


class Value(BaseModel):
    # Deferred, so that a command pays only for the validators that it uses.
    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)


def storable(text: str) -> str:
    """`text` with any undecodable bytes spelled out, since JSON cannot hold them."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _escape(text: str) -> str:
    plain = storable(text) == text and not text.startswith("\0")
    return text if plain else "\0" + quote(text, errors="surrogateescape")


def _unescape(text: str, info: ValidationInfo) -> str:
    return unquote(text[1:], errors="surrogateescape") if text[:1] == "\0" and info.mode == "json" else text


Text = Annotated[str, AfterValidator(storable)]
"""Prose, which may quote a file name that is not UTF-8."""

OsText = Annotated[str, AfterValidator(_unescape), PlainSerializer(_escape, when_used="json")]
"""A path, a command or a piece of a file: exact, even if not UTF-8. A leading NUL marks the escaped form."""
