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
    """`text` replaces the bytes from `start` to `end`."""

    start: int
    end: int
    text: OsText


class Change(Value):
    """A path going from one version to another, where `None` means absent."""

    path: OsText
    before: Entry | None = None
    after: Entry | None = None
    splices: tuple[Splice, ...] | None = None
    """The splices turn `before` into `after`. Without them, `after` is stored elsewhere under its ID."""

    @property
    def verb(self) -> str:
        return "deleted" if self.after is None else "added" if self.before is None else "modified"

    def reversed(self) -> "Change":
        return Change(path=self.path, before=self.after, after=self.before)


class NetChanges:
    """The net effect of changes made one after another."""

    def __init__(self, changes: Iterable[Change] = ()) -> None:
        self._versions: dict[str, tuple[Entry | None, Entry | None]] = {}
        self.add(changes)

    def add(self, changes: Iterable[Change]) -> None:
        for change in changes:
            earlier = self._versions.get(change.path)
            self._versions[change.path] = (earlier[0] if earlier else change.before, change.after)

    def paths(self) -> list[str]:
        return sorted(path for path, (before, after) in self._versions.items() if before != after)

    def changes(self) -> tuple[Change, ...]:
        versions = ((path, *self._versions[path]) for path in self.paths())
        return tuple(Change(path=path, before=before, after=after) for path, before, after in versions)


def spliced(content: bytes, splices: Iterable[Splice]) -> bytes:
    """`splices` are in order, do not overlap, and count bytes of the original."""
    view, pieces, position = memoryview(content), list[bytes | memoryview](), 0
    for start, end, text in splices:
        pieces += view[position:start], text.encode(errors="surrogateescape")
        position = end
    return b"".join([*pieces, view[position:]])
