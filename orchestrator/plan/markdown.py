"""This module handles the Markdown that a plan needs: numbered lines, code fences and quoted values."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

_FENCE = re.compile(r"(\s*)(`{3,}(?=[^`]*$)|~{3,})\s*(.*)")
_CODE_SPAN = r"(?P<ticks>`+)(?!`)(?P<code>(?:(?!(?<!`)(?P=ticks)(?!`)).)+)(?<!`)(?P=ticks)(?!`)"
_STRING = r'"(?:[^"\\]|\\.)*"'
_ITEM = re.compile(
    rf"(?P<quoted>{_CODE_SPAN}|{_STRING}|'[^']*'(?=\s*(?:,|$)))"
    r"|(?![,\s])(?:\{(?:[^{}]|\{[^{}]*\})*\}|[^,])+"
)


@dataclass(eq=False)
class PlanSyntaxError(Exception):
    """The plan file cannot be parsed at the given line."""

    line: int
    message: str
    hint: str


class CodeFence(NamedTuple):
    label: str
    content: str


class PlanLine(NamedTuple):
    """A whole fenced block counts as one line, so nothing inside it is read as a heading or setting."""

    number: int
    text: str
    fence: CodeFence | None = None
    comment: bool = False

    @property
    def indent(self) -> int:
        text = self.text.expandtabs(4)
        return len(text) - len(text.lstrip())


def read_lines(text: str) -> Iterator[PlanLine]:
    # `splitlines` would also break at form feeds and U+2028, and so give wrong line numbers.
    rest = enumerate(re.split(r"\r*\n|\r", text), 1)
    for number, line in rest:
        if opening := _FENCE.fullmatch(line):
            yield _read_fence(number, opening, rest)
        elif line.lstrip().startswith("<!--") and not line.partition("-->")[2].strip():
            yield _read_comment(number, line, rest)
        else:
            yield PlanLine(number, line.rstrip())


def _read_fence(number: int, opening: re.Match[str], rest: Iterator[tuple[int, str]]) -> PlanLine:
    indent, marks, label = opening.groups()
    inside: list[str] = []
    for _, line in rest:
        if line.strip().startswith(marks) and not line.strip().strip(marks[0]):
            content = "\n".join(text.removeprefix(indent) for text in inside)
            whole = "\n".join([opening[0].rstrip(), *inside, line.rstrip()])
            return PlanLine(number, whole, CodeFence(label.strip(), content))
        inside.append(line)
    raise PlanSyntaxError(number, "This code fence is never closed.", f"End it with a line of {marks}.")


def _read_comment(number: int, first: str, rest: Iterator[tuple[int, str]]) -> PlanLine:
    inside = [first]
    while "-->" not in inside[-1]:
        if (following := next(rest, None)) is None:
            raise PlanSyntaxError(number, "This comment is never closed.", "End it with -->.")
        inside.append(following[1])
    return PlanLine(number, "\n".join(inside).strip(), comment=True)


def unquoted(text: str) -> str:
    """Remove a value's quoting. A value is bare, in backticks, or a JSON string, which can hold anything."""
    text = text.strip()
    if span := re.fullmatch(_CODE_SPAN, text):
        code = span["code"]
        return code[1:-1] if code[0] == code[-1] == " " and code.strip() else code
    if re.fullmatch(_STRING, text):
        with suppress(ValueError):
            return str(json.loads(text))
    return text


def split_items(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each value of a list, and whether it was quoted. Commas in quotes or `{a,b}` do not split."""
    for item in _ITEM.finditer(text):
        if item["quoted"]:
            yield item[0][1:-1] if item[0].startswith("'") else unquoted(item[0]), True
        else:
            yield item[0].strip(), False


def backticked(text: str) -> str:
    ticks = "`" * (_longest_backtick_run(text) + 1)
    padding = " " if text != text.strip("` ") else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def fenced(text: str, label: str, indent: str = "") -> str:
    marks = "`" * max(3, _longest_backtick_run(text) + 1)
    return "\n".join(line and indent + line for line in (marks + label, *text.split("\n"), marks))


def in_quotes(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.replace("\n", "").isprintable())


def _longest_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
