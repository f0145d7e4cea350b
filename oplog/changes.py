"""What an operation did to the files."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from oplog.values import OsText, Value

Mode = Literal["file", "exec", "link"]


class Entry(NamedTuple):
    """One version of a file. The content of a link is its target."""

    mode: Mode
    oid: str


class Splice(NamedTuple):
    """The bytes from `start` to `end` give way to `text`."""

    start: int
    end: int
    text: str


class Change(Value):
    """A path going from one version to another, where `None` means absent."""

    path: OsText
    before: Entry | None = None
    after: Entry | None = None
    splices: tuple[Splice, ...] | None = None
    """How to make `after` from `before`. Without them, `after` is stored elsewhere under its ID."""

    def reversed(self) -> "Change":
        return Change(path=self.path, before=self.after, after=self.before)


def spliced(content: bytes, splices: Iterable[Splice]) -> bytes:
    """`splices` are in order, do not overlap, and count bytes of the original."""
    view, pieces, position = memoryview(content), list[bytes | memoryview](), 0
    for start, end, text in splices:
        pieces += view[position:start], text.encode()
        position = end
    return b"".join([*pieces, view[position:]])
