"""This module shows a file to the model as normalized text, and maps edits of that text back to the file's bytes."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher, get_close_matches
from functools import cached_property
from itertools import accumulate

from lanes.files.contents import common_length
from lanes.files.refusal import Refusal
from lanes.files.tree import is_binary
from oplog import Splice

BOM = "\ufeff"
NEAREST_LINES_MAX = 20_000
_RAW_BYTE = re.compile("[\udc80-\udcff]")
# In GBK, Shift-JIS and Big5, the last byte of a character may be an ASCII letter, digit or sign.
_NON_ASCII_RUN = re.compile(r"[^\x00-\x7f]+[0-9@-~]?")
_NOT_UTF8 = "This file is not UTF-8, so new text must be ASCII. For other text, use iconv in bash."
# The BOM of UTF-32LE begins with that of UTF-16LE, so it is tried first.
_WIDE_ENCODINGS = ("UTF-32LE", "UTF-32BE", "UTF-16LE", "UTF-16BE")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def lines_of(text: str) -> list[str]:
    """Split into lines. Unlike `str.splitlines`, this does not break at form feeds or U+2028."""
    return _LINE.findall(text)


def plain(text: str) -> str:
    return text.replace("\r\n", "\n")


def wide_encoding(content: bytes) -> str | None:
    """Name the form of UTF-16 or UTF-32 that the content's BOM declares."""
    return next((name for name in _WIDE_ENCODINGS if content.startswith(BOM.encode(name))), None)


def rewritten(old: bytes, new: str) -> bytes:
    """Encode `new` as the file `old` is encoded, or raise `Refusal`."""
    if encoding := wide_encoding(old):
        with suppress(UnicodeDecodeError):
            return TextView(old.decode(encoding).encode()).rewritten(new).decode().encode(encoding)
    elif not is_binary(old):
        return TextView(old).rewritten(new)
    raise Refusal(
        "This file is binary, or in an encoding that write cannot keep. "
        "Change it with bash, or delete it there first if it is to become UTF-8."
    )


class TextView:
    """The view hides a BOM. It shows every line ending as LF, and each byte that is not UTF-8 as Latin-1."""

    def __init__(self, content: bytes) -> None:
        self._raw = content.decode(errors="surrogateescape")
        self._bom_length = int(self._raw.startswith(BOM))
        self._cr_only = "\n" not in self._raw and "\r" in self._raw
        body = self._raw[self._bom_length :]
        body = body.replace("\r", "\n") if self._cr_only else plain(body)
        self.text, self._non_utf8_count = (body, 0) if body.isascii() else _RAW_BYTE.subn(_as_latin_1, body)

    def replace(self, start: int, end: int, new: str) -> list[Splice]:
        """Return the splices that turn `text[start:end]` into `new`. They touch only the bytes that differ."""
        old_raw = self._raw[self._to_raw(start) : self._to_raw(end)]
        raw_bytes = _latin_1_to_raw(old_raw)
        splices, raw_position, byte_position = [], 0, 0
        for begin, finish, text in _differences(self.text[start:end], new):
            raw_begin, raw_finish = self._to_raw(start + begin), self._to_raw(start + finish)
            byte_begin = byte_position + _byte_length(self._raw[raw_position:raw_begin])
            raw_position, byte_position = (
                raw_finish,
                byte_begin + _byte_length(self._raw[raw_begin:raw_finish]),
            )
            text = text.translate(raw_bytes).replace("\n", self._ending_near(raw_begin))
            if self._non_utf8_count and not _RAW_BYTE.sub("", text).isascii():
                raise Refusal(_NOT_UTF8)
            splices.append(Splice(byte_begin, byte_position, text))
        return splices

    def rewritten(self, new: str) -> bytes:
        """Encode `new` as the whole file, restoring the BOM, line endings and encoding that this view hides."""
        new = new.removeprefix(BOM) if self._bom_length and not self.text.startswith(BOM) else new
        if self._non_utf8_count or 0 < self._raw.count("\r\n") < self._raw.count("\n") or "\r" in self.text:
            body = "".join(self._rewritten_lines(lines_of(new)))
        else:
            body = _with_ending(new, self._ending_near(0))
        return (BOM * self._bom_length + body).encode(errors="surrogateescape")

    def _rewritten_lines(self, new: list[str]) -> Iterator[str]:
        """A line that is unchanged keeps its bytes. Any other ends like the line that it replaces or precedes."""
        old = lines_of(self.text)
        starts = list(map(self._to_raw, accumulate(map(len, old), initial=0)))
        for same, first, end, lines in _line_blocks(old, new):
            if same:
                yield self._raw[starts[first] : starts[end]]
                continue
            for index, line in enumerate(lines, first):
                ending = self._ending_near(starts[min(index, max(first, end - 1))])
                raw = _NON_ASCII_RUN.sub(self._as_in_file, line) if self._non_utf8_count else line
                yield _with_ending(raw, ending)

    def _as_in_file(self, run: re.Match[str]) -> str:
        """The encoding is unknown, so text that is not ASCII can only be copied whole from elsewhere in the file."""
        if run[0] not in self._raw_runs:
            raise Refusal(_NOT_UTF8)
        return self._raw_runs[run[0]]

    @cached_property
    def _raw_runs(self) -> dict[str, str]:
        runs = _NON_ASCII_RUN.findall(self._raw, self._bom_length)
        return {_RAW_BYTE.sub(_as_latin_1, run): run for run in runs}

    @cached_property
    def _crlf_positions(self) -> list[int]:
        """List the positions in `text` of the line feeds that are CRLF in the file."""
        found = re.finditer("\r\n", self._raw)
        return [match.start() - self._bom_length - earlier for earlier, match in enumerate(found)]

    def _to_raw(self, position: int) -> int:
        return position + self._bom_length + bisect_left(self._crlf_positions, position)

    def _ending_near(self, raw_position: int) -> str:
        if self._cr_only:
            return "\r"
        feed = self._raw.find("\n", raw_position)
        feed = self._raw.rfind("\n") if feed < 0 else feed
        return "\r\n" if feed > 0 and self._raw[feed - 1] == "\r" else "\n"


def closest_passage(text: str, wanted: str) -> str:
    """Describe the passage most like `wanted`, and the first line that differs, with its white space escaped."""
    lines, wanted_lines = lines_of(text), lines_of(wanted)
    stripped = [line.strip()[:200] for line in lines]
    anchors = sorted(enumerate(line.strip()[:200] for line in wanted_lines), key=lambda pair: -len(pair[1]))
    known = set(stripped)
    index, anchor = next((pair for pair in anchors if pair[1] and pair[1] in known), anchors[0])
    if anchor not in known:
        close = get_close_matches(anchor, set(stripped[:NEAREST_LINES_MAX]), 1, 0.4)
        if not close:
            return "Nothing in the file resembles it."
        anchor = close[0]
    first = max(0, stripped.index(anchor) - index)
    passage = lines[first : first + len(wanted_lines)]
    message = f"The nearest text is at line {first + 1}:\n{''.join(passage)[:2000].rstrip()}"
    for line, wanted_line in zip(passage, wanted_lines, strict=False):
        have, want = line.rstrip("\n"), wanted_line.rstrip("\n")
        if have != want:
            return f"{message}\nThe file has {have[:300]!r} where you wrote {want[:300]!r}."
    return message


def _as_latin_1(byte: re.Match[str]) -> str:
    return chr(ord(byte[0]) & 0xFF)


def _latin_1_to_raw(raw: str) -> dict[int, str]:
    return {ord(_as_latin_1(byte)): byte[0] for byte in _RAW_BYTE.finditer(raw)}


def _byte_length(raw: str) -> int:
    return len(raw) if raw.isascii() else len(raw.encode(errors="surrogateescape"))


def _with_ending(text: str, ending: str) -> str:
    """Change the line feeds in `text`. A CRLF was written on purpose, and stays."""
    return text if ending == "\n" else re.sub(r"(?<!\r)\n", ending, text)


def _line_blocks(old: list[str], new: list[str]) -> Iterator[tuple[bool, int, int, list[str]]]:
    """Yield (whether it is unchanged, start, end, new lines) for each block of `old`."""
    # The matcher is slow on repeated lines and passes over them, so it gets only what lies between the equal ends.
    head = common_length(old, new)
    tail = common_length(reversed(old[head:]), reversed(new[head:]))
    old_middle, new_middle = old[head : len(old) - tail], new[head : len(new) - tail]
    yield True, 0, head, []
    for tag, a, b, c, d in SequenceMatcher(None, old_middle, new_middle).get_opcodes():
        yield tag == "equal", head + a, head + b, new_middle[c:d]
    yield True, len(old) - tail, len(old), []


def _differences(old: str, new: str) -> Iterator[tuple[int, int, str]]:
    """Yield (start, end, replacement) for spans of `old`, line by line if possible, so that lines keep their endings."""
    old_lines, new_lines, position = lines_of(old), lines_of(new), 0
    if len(old_lines) == len(new_lines) == 1:
        blocks = [(old_lines, new_lines)]
    else:
        matcher = SequenceMatcher(None, old_lines, new_lines)
        blocks = [(old_lines[a:b], new_lines[c:d]) for _, a, b, c, d in matcher.get_opcodes()]
    for before, after in blocks:
        if len(before) != len(after):
            before, after = ["".join(before)], ["".join(after)]
        for old_text, new_text in zip(before, after, strict=True):
            if old_text != new_text:
                head = common_length(old_text, new_text)
                tail = common_length(reversed(old_text[head:]), reversed(new_text[head:]))
                yield position + head, position + len(old_text) - tail, new_text[head : len(new_text) - tail]
            position += len(old_text)
