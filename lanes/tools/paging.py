"""Keeping what goes to the model within bounds."""

from lanes.files import Refusal
from lanes.files.text import lines_of
from lanes.tools.tool import Outcome

PAGE_LINES_MAX = 2000
PAGE_CHARACTERS_MAX = 50_000


def paged(text: str, offset: int | None = None, limit: int | None = None) -> Outcome:
    shown = page(text, offset, limit)
    return Outcome(shown, truncated=not text.endswith(shown))


def page(text: str, offset: int | None, limit: int | None = None, *, size: int = PAGE_CHARACTERS_MAX) -> str:
    """Return whole lines from `offset`, which counts from 1, followed by how to get the rest."""
    first, count = max(offset or 1, 1) - 1, min(limit or PAGE_LINES_MAX, PAGE_LINES_MAX)
    total = text.count("\n") + (not text.endswith("\n"))
    if first >= total:
        raise Refusal(f"The offset {offset} is past the last line, which is {total}.")
    rest = text.split("\n", first)[-1]
    lines = lines_of(rest[: size + 1])[:count]
    if sum(map(len, lines)) > size:
        cut = lines.pop()
        lines = lines or [f"{cut[:size]}\n[This line is cut at {size} characters.]\n"]
    shown, last = "".join(lines), first + len(lines)
    if last >= total:
        return shown
    return f"{shown}\n[Lines {first + 1}-{last} of {total}. Go on with offset={last + 1}.]"
