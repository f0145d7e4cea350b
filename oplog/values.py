"""What every logged value has in common."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Annotated, Any
from urllib.parse import quote, unquote

from pydantic import AfterValidator, BaseModel, ConfigDict, PlainSerializer, ValidationInfo


class Value(BaseModel):
    # Validators are built on first use, so that a command pays only for the ones that it needs.
    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)


def map_strings(value: Any, change: Callable[[str], str], *, keys: bool = False) -> Any:
    """Copy `value` with `change` applied to each string, at any depth. With `keys`, that includes dictionary keys."""

    def visit(part: Any) -> Any:
        match part:
            case str():
                return change(part)
            case list() | tuple():
                return type(part)(map(visit, part))
            case dict():
                return {visit(key) if keys else key: visit(item) for key, item in part.items()}
            case Value():
                return part.model_copy(update={name: visit(item) for name, item in part})
            case _ if is_dataclass(part) and not isinstance(part, type):
                return replace(part, **{each.name: visit(getattr(part, each.name)) for each in fields(part)})
        return part

    return visit(value)


def storable(text: str) -> str:
    """Replace undecodable bytes in `text` with backslash escapes, since JSON cannot hold them."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _escape(text: str) -> str:
    plain = storable(text) == text and not text.startswith("\0")
    return text if plain else "\0" + quote(text, errors="surrogateescape")


def _unescape(text: str, info: ValidationInfo) -> str:
    return unquote(text[1:], errors="surrogateescape") if text[:1] == "\0" and info.mode == "json" else text


Text = Annotated[str, AfterValidator(storable)]
"""This is for prose, which may quote a file name that is not UTF-8."""

OsText = Annotated[str, AfterValidator(_unescape), PlainSerializer(_escape, when_used="json")]
"""A path, command or piece of a file is stored exactly, even if not UTF-8. A leading NUL marks the escaped form."""
