"""Data from outside may be nested only so deep. Parsers, `repr`, schemas and the log's reader all recurse."""

import re
from collections.abc import Callable
from typing import Any

import orjson

DEPTH_MAX = 64

_TOML_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_TOML_KEY = rf"(?m)(?:^|[{{,])[ \t\[]*+(?:{_TOML_KEY_PART}[ \t]*+\.[ \t]*+){{{DEPTH_MAX}}}"


class TooDeep(ValueError):
    def __init__(self, depth_max: int = DEPTH_MAX) -> None:
        super().__init__(f"it is nested more than {depth_max} levels deep")


def load_json(text: Any, parse: Callable[[Any], Any] = orjson.loads, depth_max: int = DEPTH_MAX) -> Any:
    """Parse JSON, or raise `ValueError`. Pass `json.loads` for text that orjson is too strict for."""
    try:
        value = parse(text)
    except RecursionError:
        raise TooDeep(depth_max) from None
    # Counting brackets is far quicker than walking the value, and nearly always enough.
    if isinstance(text, str) and text.count("[") + text.count("{") <= depth_max:
        return value
    return _shallow(value, depth_max)


def load_toml(text: str) -> Any:
    import tomllib  # Importing late saves 3 ms when no TOML is read.

    # The memory that tomllib takes for a dotted key grows with the square of its length.
    if re.search(_LONG_TOML_KEY, text):
        raise TooDeep
    try:
        return _shallow(tomllib.loads(text), DEPTH_MAX)
    except RecursionError:
        raise TooDeep from None


def _shallow(value: Any, depth_max: int) -> Any:
    level = [value]
    for _ in range(depth_max + 1):
        if not (containers := [each for each in level if isinstance(each, dict | list)]):
            return value
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    raise TooDeep(depth_max)
