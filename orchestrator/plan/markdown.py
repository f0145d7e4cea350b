"""The little of Markdown that a plan needs: lines that know their place, fences, and quoted values."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_FENCE = re.compile(r"(\s*)(`{3,}(?=[^`]*$)|~{3,})\s*(.*)")
_SPAN = r"(?P<ticks>`+)(?!`)(?P<code>(?:(?!(?<!`)(?P=ticks)(?!`)).)+)(?<!`)(?P=ticks)(?!`)"
_STRING = r'"(?:[^"\\]|\\.)*"'
_ITEM = re.compile(
    rf"(?P<quoted>{_SPAN}|{_STRING}|'[^']*'(?=\s*(?:,|$)))"
    r"|(?![,\s])(?:\{(?:[^{}]|\{[^{}]*\})*\}|[^,])+"
)


class Misread(Exception):
    """Text that cannot be understood, at a line of the file."""

    def __init__(self, line: int, message: str, hint: str) -> None:
        super().__init__(message)
        self.line = line
        self.message = message
        self.hint = hint


class Fence(NamedTuple):
    label: str
    content: str


class Line(NamedTuple):
    """A whole fenced block counts as one line, so nothing inside it is ever taken for structure."""

    number: int
    text: str
    fence: Fence | None = None
    comment: bool = False

    @property
    def indent(self) -> int:
        text = self.text.expandtabs(4)
        return len(text) - len(text.lstrip())


def lines_of(text: str) -> Iterator[Line]:
    # Not `splitlines`, which also breaks at form feeds and U+2028 and would miscount.
    rest = enumerate(re.split(r"\r*\n|\r", text), 1)
    for number, line in rest:
        if opening := _FENCE.fullmatch(line):
            yield _fenced(number, opening, rest)
        elif line.lstrip().startswith("<!--") and not line.partition("-->")[2].strip():
            yield _comment(number, line, rest)
        else:
            yield Line(number, line.rstrip())


def _fenced(number: int, opening: re.Match[str], rest: Iterator[tuple[int, str]]) -> Line:
    indent, marks, label = opening.groups()
    inside: list[str] = []
    for _, line in rest:
        if line.strip().startswith(marks) and not line.strip().strip(marks[0]):
            content = "\n".join(text.removeprefix(indent) for text in inside)
            whole = "\n".join([opening[0].rstrip(), *inside, line.rstrip()])
            return Line(number, whole, Fence(label.strip(), content))
        inside.append(line)
    raise Misread(number, "This code fence is never closed.", f"End it with a line of {marks}.")


def _comment(number: int, first: str, rest: Iterator[tuple[int, str]]) -> Line:
    inside = [first]
    while "-->" not in inside[-1]:
        if (following := next(rest, None)) is None:
            raise Misread(number, "This comment is never closed.", "End it with -->.")
        inside.append(following[1])
    return Line(number, "\n".join(inside).strip(), comment=True)


def unquoted(text: str) -> str:
    """A value may stand bare, in backticks, or as a JSON string, which can hold anything."""
    text = text.strip()
    if span := re.fullmatch(_SPAN, text):
        code = span["code"]
        return code[1:-1] if code[0] == code[-1] == " " and code.strip() else code
    if re.fullmatch(_STRING, text):
        with suppress(ValueError):
            return str(json.loads(text))
    return text


def items_of(text: str) -> Iterator[tuple[str, bool]]:
    """Each value of a list, and whether it was quoted. A comma in quotes or in `{a,b}` divides nothing."""
    for item in _ITEM.finditer(text):
        if not item["quoted"]:
            yield item[0].strip(), False
        else:
            yield item[0][1:-1] if item[0].startswith("'") else unquoted(item[0]), True


def in_backticks(text: str) -> str:
    ticks = "`" * (_longest_ticks(text) + 1)
    padding = " " if text != text.strip("` ") else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def in_fence(text: str, label: str, indent: str = "") -> str:
    marks = "`" * max(3, _longest_ticks(text) + 1)
    return "\n".join(line and indent + line for line in (marks + label, *text.split("\n"), marks))


def in_quotes(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.replace("\n", "").isprintable())


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
