"""A file as the model sees it, and the way back from that view to the file's own bytes."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from difflib import SequenceMatcher, get_close_matches
from functools import cached_property

from lanes.files.contents import common_length
from lanes.files.refusal import Refusal
from oplog import Splice

BOM = "\ufeff"
NEAREST_LINES_MAX = 20_000
_RAW_BYTE = re.compile("[\udc80-\udcff]")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def lines_of(text: str) -> list[str]:
    """Unlike `str.splitlines`, this does not break at form feeds or U+2028."""
    return _LINE.findall(text)


def plain(text: str) -> str:
    return text.replace("\r\n", "\n")


class TextView:
    """Shows no BOM, every line ending as LF, and each byte that is not UTF-8 as its Latin-1 character."""

    def __init__(self, content: bytes) -> None:
        self._raw = content.decode(errors="surrogateescape")
        self._start = int(self._raw.startswith(BOM))
        self._cr_only = "\n" not in self._raw and "\r" in self._raw
        body = self._raw[self._start :]
        body = body.replace("\r", "\n") if self._cr_only else plain(body)
        self.text, self._raw_bytes = (body, 0) if body.isascii() else _RAW_BYTE.subn(_as_latin_1, body)

    def replace(self, start: int, end: int, new: str) -> list[Splice]:
        """Splices that turn `text[start:end]` into `new`, and touch only what differs."""
        old_raw = self._raw[self._to_raw(start) : self._to_raw(end)]
        raw_bytes = {ord(_as_latin_1(byte)): byte[0] for byte in _RAW_BYTE.finditer(old_raw)}
        splices, raw_position, byte_position = [], 0, 0
        for begin, finish, text in _differences(self.text[start:end], new):
            raw_begin, raw_finish = self._to_raw(start + begin), self._to_raw(start + finish)
            byte_begin = byte_position + _size(self._raw[raw_position:raw_begin])
            raw_position, byte_position = raw_finish, byte_begin + _size(self._raw[raw_begin:raw_finish])
            text = text.translate(raw_bytes).replace("\n", self._ending_near(raw_begin))
            if self._raw_bytes and not _RAW_BYTE.sub("", text).isascii():
                raise Refusal(
                    "This file is not UTF-8, so new text must be ASCII. For other text, use iconv in bash."
                )
            splices.append(Splice(byte_begin, byte_position, text))
        return splices

    def rewritten(self, new: str) -> bytes:
        """`new` as the whole file, in the conventions that this view hides from the model."""
        if "\r" not in new and self._raw.count("\r\n") * 2 > self._raw.count("\n"):
            new = new.replace("\n", "\r\n")
        if self._raw_bytes:
            shown = {ord(_as_latin_1(byte)): byte[0] for byte in _RAW_BYTE.finditer(self._raw)}
            kept = new.translate(shown)
            new = kept if _RAW_BYTE.sub("", kept).isascii() else new
        return (BOM + new.removeprefix(BOM) if self._start else new).encode(errors="surrogateescape")

    @cached_property
    def _hidden_returns(self) -> list[int]:
        """The places in `text` of the line feeds that follow a carriage return in the file."""
        found = re.finditer("\r\n", self._raw)
        return [match.start() - self._start - earlier for earlier, match in enumerate(found)]

    def _to_raw(self, position: int) -> int:
        return position + self._start + bisect_left(self._hidden_returns, position)

    def _ending_near(self, raw_position: int) -> str:
        if self._cr_only:
            return "\r"
        feed = self._raw.find("\n", raw_position)
        feed = self._raw.rfind("\n") if feed < 0 else feed
        return "\r\n" if feed > 0 and self._raw[feed - 1] == "\r" else "\n"


def closest_passage(text: str, wanted: str) -> str:
    """The passage most like `wanted`, and the first place where they differ, white space spelled out."""
    lines, wanted_lines = lines_of(text), lines_of(wanted)
    stripped = [line.strip()[:200] for line in lines]
    anchors = sorted(enumerate(line.strip()[:200] for line in wanted_lines), key=lambda pair: -len(pair[1]))
    known = set(stripped)
    index, anchor = next((pair for pair in anchors if pair[1] and pair[1] in known), anchors[0])
    close = (
        [anchor] if anchor in known else get_close_matches(anchor, set(stripped[:NEAREST_LINES_MAX]), 1, 0.4)
    )
    if not close:
        return "Nothing in the file resembles it."
    first = max(0, stripped.index(close[0]) - index)
    passage = lines[first : first + len(wanted_lines)]
    pairs = (
        (have.rstrip("\n"), want.rstrip("\n")) for have, want in zip(passage, wanted_lines, strict=False)
    )
    contrasts = (
        f"\nThe file has {have[:300]!r} where you wrote {want[:300]!r}."
        for have, want in pairs
        if have != want
    )
    return (
        f"The nearest text is at line {first + 1}:\n{''.join(passage)[:2000].rstrip()}{next(contrasts, '')}"
    )


def _as_latin_1(byte: re.Match[str]) -> str:
    return chr(ord(byte[0]) & 0xFF)


def _size(raw: str) -> int:
    return len(raw) if raw.isascii() else len(raw.encode(errors="surrogateescape"))


def _differences(old: str, new: str) -> Iterator[tuple[int, int, str]]:
    """Spans of `old` and their replacements, line by line where it can, so that each keeps its ending."""
    old_lines, new_lines, position = lines_of(old), lines_of(new), 0
    if len(old_lines) == len(new_lines) == 1:
        blocks = [(old_lines, new_lines)]
    else:
        matcher = SequenceMatcher(None, old_lines, new_lines)
        blocks = [(old_lines[a:b], new_lines[c:d]) for _, a, b, c, d in matcher.get_opcodes()]
    for before, after in blocks:
        pairs = (
            zip(before, after, strict=True)
            if len(before) == len(after)
            else [("".join(before), "".join(after))]
        )
        for was, now in pairs:
            if was != now:
                head = common_length(was, now)
                tail = common_length(reversed(was[head:]), reversed(now[head:]))
                yield position + head, position + len(was) - tail, now[head : len(now) - tail]
            position += len(was)
