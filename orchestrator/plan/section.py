"""What stands under one heading of PLAN.md: settings, then prose."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import takewhile

from orchestrator.plan.markdown import Line, Misread, items_of, unquoted

LANE_KEYS = ("files", "after", "check", "run", "context", "model", "task")
PLAN_KEYS = ("check", "brief")
VERBATIM = "verbatim"
"""The label of a fence that is no part of the prose, but only keeps it from being read as structure."""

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
    places: dict[str, int] = field(default_factory=dict)
    """The line of each setting."""
    prose: str = ""


def read_section(lines: Iterable[Line], keys: Sequence[str]) -> Section:
    """The last of `keys` is another way to give the prose. Raises `Misread`."""
    section, rest = Section(), _trimmed(line for line in lines if not line.comment)
    _read_settings(rest, keys, section)
    if not section.places:
        _read_settings(_closing_settings(rest, keys), keys, section)
    rest = _trimmed(rest)
    fence = rest[0].fence if len(rest) == 1 else None
    prose = fence.content if fence and fence.label == VERBATIM else "\n".join(line.text for line in rest)
    section.prose = "\n\n".join(filter(None, (section.values.pop(keys[-1], ""), prose)))
    return section


def _trimmed(lines: Iterable[Line]) -> deque[Line]:
    rest = deque(lines)
    while rest and not rest[0].text:
        rest.popleft()
    while rest and not rest[-1].text:
        rest.pop()
    return rest


def _read_settings(rest: deque[Line], keys: Sequence[str], section: Section) -> None:
    """Take settings off the front of `rest`, until its prose begins."""
    while rest and _holds_settings(takewhile(lambda line: line.text, rest)):
        while rest and (setting := _SETTING.fullmatch(rest[0].text)):
            key = setting["key"].lower()
            if key not in keys and not setting["bullet"] and not _meant(key):
                return
            line = rest.popleft()
            if key not in keys:
                raise _unknown(line, setting["key"], keys)
            if key in _LIST_KEYS:
                section.lists.setdefault(key, []).extend(_list(line, setting["value"], rest))
            elif key in section.places:
                raise Misread(line.number, f"`{key}` is set twice.", "Keep one, or join commands with &&.")
            elif (value := _value(line, setting["value"], rest)) is not None:
                section.values[key] = value
            section.places.setdefault(key, line.number)
        while rest and not rest[0].text:
            rest.popleft()


def _holds_settings(paragraph: Iterable[Line]) -> bool:
    """Prose may also open with `Note:` or `Context:`, so it takes a line that can hardly be prose."""
    for line in paragraph:
        if not (setting := _SETTING.fullmatch(line.text)):
            return False
        key = setting["key"]
        if setting["bullet"] and _meant(key.lower()):
            return True
        if key in LANE_KEYS or key.lower() in (*_LIST_KEYS, "check"):
            return True
    return False


def _closing_settings(rest: deque[Line], keys: Sequence[str]) -> deque[Line]:
    """Take off the end of `rest` a list of nothing but settings, unless the prose leads into it."""
    closing = deque[Line]()
    while rest and (setting := _SETTING.fullmatch(rest[-1].text)):
        if not setting["bullet"] or setting["key"].lower() not in keys:
            break
        closing.appendleft(rest.pop())
    before = next((line.text for line in reversed(rest) if line.text), "")
    if before.endswith(":") or (rest and _ITEM_BULLET.match(rest[-1].text)):
        rest.extend(closing)
        closing.clear()
    return closing


def _meant(key: str) -> str | None:
    nearest = get_close_matches(key, [*LANE_KEYS, *PLAN_KEYS, *_SYNONYMS], n=1, cutoff=0.75)
    return _SYNONYMS.get(nearest[0], nearest[0]) if nearest else None


def _unknown(line: Line, key: str, keys: Sequence[str]) -> Misread:
    meant = _meant(key.lower())
    if meant in keys:
        hint = f"Did you mean `{meant}`? If this line is prose, put a sentence before it."
    elif meant in LANE_KEYS:
        hint = f"`{meant}` belongs to a lane: put it under a `## NAME` heading."
    else:
        hint = f"Use one of: {', '.join(keys[:-1])}. If this line is prose, put a blank line before it."
    return Misread(line.number, f"There is no setting `{key}` here.", hint)


def _list(head: Line, text: str, rest: deque[Line]) -> list[str]:
    """The values after the colon, in the bullets below, and on lines that follow a comma."""
    parts = [(head, text)]
    while following := next((line for line in rest if line.text), None):
        bullet, nested = _ITEM_BULLET.match(following.text), following.indent > head.indent
        adjacent, setting = following is rest[0], _SETTING.fullmatch(following.text)
        if following.fence or (setting and _meant(setting["key"].lower())):
            break
        if bullet and (nested or (adjacent and not text.strip())):
            parts.append((following, following.text[bullet.end() :]))
        elif adjacent and not bullet and (parts[-1][1].endswith(",") or (nested and not text.strip())):
            parts.append((following, following.text))
        else:
            break
        while rest.popleft() is not following:
            pass
    return [item for line, part in parts for item in _items(line, part)]


def _items(line: Line, text: str) -> list[str]:
    items = list(items_of(text))
    for item, quoted in items:
        if not quoted and (_TWO_PATHS.search(item) or "`" in item or item.startswith("(")):
            raise Misread(
                line.number,
                f"{item!r} does not look like one name or glob.",
                "Separate values with commas. If it is one, put it in backticks.",
            )
    return [item for item, _ in items]


def _value(head: Line, text: str, rest: deque[Line]) -> str | None:
    """What follows the colon or, if nothing does, the fence or the one nested line below."""
    following = next((line for line in rest if line.text), None)
    value = unquoted(text) if text.strip() else None
    if value is None and following and (following.fence or _continues(head, following)):
        bullet = _ITEM_BULLET.match(following.text)
        below = following.text[bullet.end() if bullet else 0 :]
        value = following.fence.content if following.fence else unquoted(below)
        while rest.popleft() is not following:
            pass
    if rest and _continues(head, rest[0]):
        raise Misread(
            rest[0].number,
            "This line is indented as if it continued the setting above.",
            "Put a value of several lines in a code fence, and a blank line before prose.",
        )
    return value


def _continues(head: Line, line: Line) -> bool:
    setting = _SETTING.fullmatch(line.text)
    return line.indent > head.indent and not (setting and _meant(setting["key"].lower()))
