"""This module parses the text under one heading of PLAN.md: settings, then prose."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile

from oplog import nearest
from orchestrator.plan.markdown import PlanLine, PlanSyntaxError, split_items, unquoted

LANE_KEYS = ("files", "after", "check", "run", "context", "model", "task")
PLAN_KEYS = ("check", "brief")
VERBATIM = "verbatim"
"""A fence with this label is not part of the prose. It only stops the prose being read as settings."""

_LIST_KEYS = ("files", "after")
_SYNONYMS = {
    **dict.fromkeys(("depends", "depends on", "dependencies", "deps", "needs", "requires"), "after"),
    **dict.fromkeys(("paths", "globs"), "files"),
    **dict.fromkeys(("command", "cmd"), "run"),
}
_BULLET = r"\s*(?:[-*+•–—]\s*|\d+[.)]\s+)"
_ITEM_BULLET = re.compile(r"\s*(?:[-*+•–—]|\d+[.)])\s+")
_SETTING = re.compile(
    rf"(?P<bullet>{_BULLET})??\s*(?P<mark>\*\*|__|[*_`]|)(?P<key>[A-Za-z]+(?:[ _-][A-Za-z]+)?)"
    r"(?:(?P=mark)\s*[:：]|\s*[:：](?P=mark))(?P<value>.*)"
)
_TWO_PATHS = re.compile(r"(\*|/|\.[a-z]+)(\s+|;\s*)\S")


@dataclass
class Section:
    values: dict[str, str] = field(default_factory=dict)
    lists: dict[str, list[str]] = field(default_factory=dict)
    line_numbers: dict[str, int] = field(default_factory=dict)
    prose: str = ""


def read_section(lines: Iterable[PlanLine], keys: Sequence[str]) -> Section:
    """Parse a section, or raise `PlanSyntaxError`. The last of `keys` is a setting that gives the prose."""
    section, rest = Section(), _trimmed(line for line in lines if not line.comment)
    _read_settings(rest, keys, section)
    if not section.line_numbers:
        _read_settings(_pop_trailing_settings(rest, keys), keys, section)
    rest = _trimmed(rest)
    fence = rest[0].fence if len(rest) == 1 else None
    prose = fence.content if fence and fence.label == VERBATIM else "\n".join(line.text for line in rest)
    section.prose = "\n\n".join(filter(None, (section.values.pop(keys[-1], ""), prose)))
    return section


def _trimmed(lines: Iterable[PlanLine]) -> deque[PlanLine]:
    rest = deque(lines)
    while rest and not rest[0].text:
        rest.popleft()
    while rest and not rest[-1].text:
        rest.pop()
    return rest


def _read_settings(rest: deque[PlanLine], keys: Sequence[str], section: Section) -> None:
    """Move the settings at the front of `rest` into `section`, up to where the prose begins."""
    while rest and _is_settings_paragraph(takewhile(lambda line: line.text, rest)):
        while rest and (setting := _SETTING.fullmatch(rest[0].text)):
            key = setting["key"].lower()
            if key not in keys and not setting["bullet"] and not _intended_key(key):
                return
            line = rest.popleft()
            if key not in keys:
                raise _unknown_key_error(line, setting["key"], keys)
            if key in _LIST_KEYS:
                section.lists.setdefault(key, []).extend(_read_list(line, setting["value"], rest))
            elif key in section.line_numbers:
                hint = "Keep one, or join commands with &&."
                raise PlanSyntaxError(line.number, f"`{key}` is set twice.", hint)
            elif (value := _read_value(line, setting["value"], rest)) is not None:
                section.values[key] = value
            section.line_numbers.setdefault(key, line.number)
        while rest and not rest[0].text:
            rest.popleft()


def _is_settings_paragraph(paragraph: Iterable[PlanLine]) -> bool:
    """Look for a line that is clearly a setting, because prose may also begin with `Note:` or `Context:`."""
    for line in paragraph:
        if not (setting := _SETTING.fullmatch(line.text)):
            return False
        key = setting["key"]
        is_known = key in LANE_KEYS or key.lower() in (*_LIST_KEYS, "check")
        if is_known or (setting["bullet"] and _intended_key(key.lower())):
            return True
    return False


def _pop_trailing_settings(rest: deque[PlanLine], keys: Sequence[str]) -> deque[PlanLine]:
    """Remove and return a final list that has only settings, unless the prose introduces that list."""
    trailing = deque[PlanLine]()
    while rest and (setting := _SETTING.fullmatch(rest[-1].text)):
        if not setting["bullet"] or setting["key"].lower() not in keys:
            break
        trailing.appendleft(rest.pop())
    before = next((line.text for line in reversed(rest) if line.text), "")
    if before.endswith(":") or (rest and _ITEM_BULLET.match(rest[-1].text)):
        rest.extend(trailing)
        trailing.clear()
    return trailing


@lru_cache(256)  # A large plan repeats a few keys thousands of times.
def _intended_key(key: str) -> str | None:
    guess = nearest(key, [*LANE_KEYS, *PLAN_KEYS, *_SYNONYMS], similarity_min=0.75)
    return _SYNONYMS.get(guess, guess) if guess else None


def _unknown_key_error(line: PlanLine, key: str, keys: Sequence[str]) -> PlanSyntaxError:
    intended = _intended_key(key.lower())
    if intended in keys:
        hint = f"Did you mean `{intended}`? If this line is prose, put a sentence before it."
    elif intended in LANE_KEYS:
        hint = f"`{intended}` belongs to a lane: put it under a `## NAME` heading."
    else:
        hint = f"Use one of: {', '.join(keys[:-1])}. If this line is prose, put a blank line before it."
    return PlanSyntaxError(line.number, f"There is no setting `{key}` here.", hint)


def _read_list(head: PlanLine, text: str, rest: deque[PlanLine]) -> list[str]:
    """Read the values after the colon, in the bullets below, and on lines that follow a comma."""
    parts = [(head, text)]
    while following := next((line for line in rest if line.text), None):
        bullet, nested = _ITEM_BULLET.match(following.text), following.indent > head.indent
        adjacent, setting = following is rest[0], _SETTING.fullmatch(following.text)
        if following.fence or (setting and _intended_key(setting["key"].lower())):
            break
        if bullet and (nested or (adjacent and not text.strip())):
            parts.append((following, following.text[bullet.end() :]))
        elif adjacent and not bullet and (parts[-1][1].endswith(",") or (nested and not text.strip())):
            parts.append((following, following.text))
        else:
            break
        while rest.popleft() is not following:
            pass
    return [item for line, part in parts for item in _checked_items(line, part)]


def _checked_items(line: PlanLine, text: str) -> list[str]:
    items = list(split_items(text))
    for item, quoted in items:
        if not quoted and (_TWO_PATHS.search(item) or "`" in item or item.startswith("(")):
            hint = "Separate values with commas. If it is one, put it in backticks."
            raise PlanSyntaxError(line.number, f"{item!r} does not look like one name or glob.", hint)
    return [item for item, _ in items]


def _read_value(head: PlanLine, text: str, rest: deque[PlanLine]) -> str | None:
    """Read the text after the colon or, if there is none, the code fence or the one indented line below."""
    following = next((line for line in rest if line.text), None)
    value = unquoted(text) if text.strip() else None
    if value is None and following and (following.fence or _is_continuation(head, following)):
        bullet = _ITEM_BULLET.match(following.text)
        below = following.text[bullet.end() if bullet else 0 :]
        value = following.fence.content if following.fence else unquoted(below)
        while rest.popleft() is not following:
            pass
    if rest and _is_continuation(head, rest[0]):
        message = "This line is indented as if it continued the setting above."
        hint = "Put a value of several lines in a code fence, and a blank line before prose."
        raise PlanSyntaxError(rest[0].number, message, hint)
    return value


def _is_continuation(head: PlanLine, line: PlanLine) -> bool:
    setting = _SETTING.fullmatch(line.text)
    return line.indent > head.indent and not (setting and _intended_key(setting["key"].lower()))
