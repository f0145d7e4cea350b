"""The bytes behind a tree's entries."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.files.tree import File
from oplog import Blobs, Change, CorruptLog, Entry, Splice, content_id, spliced

if TYPE_CHECKING:
    from pygit2 import Odb

CACHE_BYTES_MAX = 32 << 20
PACK_WINDOW_BYTES = 4 << 20
INLINE_BYTES_MAX = 4096


class Contents:
    """Finds content by its ID: among git's objects, among the blobs, or by repeating logged edits."""

    def __init__(self, objects_dir: Path, blobs: Blobs) -> None:
        self.blobs = blobs
        self._objects_dir = objects_dir
        self._recipes: dict[str, Change] = {}
        self._cache = OrderedDict[str, bytes]()
        self._cached_bytes = 0
        self.learn_more: Callable[[], None] | None = None
        """For a reader that has skipped edits. Called once, when one turns out to be needed."""

    def learn(self, changes: Iterable[Change]) -> None:
        """Take note of logged edits, so that their results can be rebuilt when someone asks."""
        for change in changes:
            if change.after and change.splices is not None:
                # The first recipe wins: a later one may lead in a circle, as when an edit is reverted.
                self._recipes.setdefault(change.after.oid, change)

    def read(self, oid: str) -> bytes:
        if oid in self._cache:
            self._cache.move_to_end(oid)
            return self._cache[oid]
        edits: dict[str, Change] = {}
        source: str | None = oid
        content: bytes | None = b""
        while source and (content := self._stored(source)) is None:
            if source not in self._recipes and (learn_more := self.learn_more):
                self.learn_more = None
                # From the start, so that the first recipe for each content wins here too.
                self._recipes.clear()
                learn_more()
                return self.read(oid)
            if source in edits or source not in self._recipes:
                raise CorruptLog(
                    f"The content {source} is missing from git's objects and the session's blobs."
                )
            edit = edits[source] = self._recipes[source]
            source = edit.before.oid if edit.before else None
        content = content or b""
        for edit in reversed(edits.values()):
            content = spliced(content, edit.splices or ())
            # Whoever walks back through a file's versions will ask for these next.
            if edit.after and edit.after.oid != oid:
                self._remember(edit.after.oid, content)
        if edits and content_id(content) != oid:
            self._cache.clear()
            self._cached_bytes = 0
            raise CorruptLog(f"The logged edits do not add up to the content {oid}.")
        self._remember(oid, content)
        return content

    def require(self, oid: str) -> None:
        """Raise `CorruptLog` unless the content can be had. Git's own objects are `git fsck`'s to check."""
        if not self._objects.exists(oid):
            self.read(oid)

    def file(self, entry: Entry) -> File:
        return File(entry.mode, self.read(entry.oid))

    def edited(self, path: str, before: Entry, splices: tuple[Splice, ...]) -> Change:
        content = spliced(self.read(before.oid), splices)
        after = Entry(before.mode, content_id(content))
        self._remember(after.oid, content)
        return Change(path=path, before=before, after=after, splices=splices)

    async def store(self, files: Mapping[str, tuple[Entry | None, File | None]]) -> tuple[Change, ...]:
        """The changes that take each path from an entry to a file, ready to be logged."""
        changes, blobs = [], []
        for path, (before, file) in sorted(files.items()):
            after = Entry(file.mode, content_id(file.content)) if file else None
            splices = None
            if file and after and not (before and before.oid == after.oid):
                splices = _as_edit(self.read(before.oid) if before else b"", file.content)
                self._remember(after.oid, file.content)
                if splices is None:
                    blobs.append(file.content)
            if before != after:
                changes.append(Change(path=path, before=before, after=after, splices=splices))
        await self.keep(*blobs)
        return tuple(changes)

    async def keep(self, *contents: bytes) -> list[str]:
        import trio  # Not at the top: views read contents too, and need no event loop.

        return await trio.to_thread.run_sync(self.blobs.put, contents) if contents else []

    @cached_property
    def _objects(self) -> "Odb":
        from pygit2 import Odb, option
        from pygit2.enums import Option

        # Git does not hash what it reads either, and zlib's checksum still finds damage.
        option(Option.ENABLE_STRICT_HASH_VERIFICATION, False)
        option(Option.SET_MWINDOW_SIZE, PACK_WINDOW_BYTES)
        option(Option.SET_MWINDOW_MAPPED_LIMIT, PACK_WINDOW_BYTES * 8)
        return Odb(str(self._objects_dir))

    def _stored(self, oid: str) -> bytes | None:
        if oid in self._cache:
            return self._cache[oid]
        try:
            return self._objects.read(oid)[1]
        except KeyError:
            return self.blobs.get(oid)

    def _remember(self, oid: str, content: bytes) -> None:
        if oid not in self._cache:
            self._cache[oid] = content
            self._cached_bytes += len(content)
        while self._cached_bytes > CACHE_BYTES_MAX and len(self._cache) > 1:
            self._cached_bytes -= len(self._cache.popitem(last=False)[1])


def _as_edit(old: bytes, new: bytes) -> tuple[Splice, ...] | None:
    """The lines between what the two have in common at either end, if that is a little text."""
    if len(new) - len(old) > INLINE_BYTES_MAX:
        return None
    old_lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    head = common_length(old_lines, new_lines)
    tail = common_length(reversed(old_lines[head:]), reversed(new_lines[head:]))
    start = sum(map(len, old_lines[:head]))
    end = start + sum(map(len, old_lines[head : len(old_lines) - tail]))
    middle = b"".join(new_lines[head : len(new_lines) - tail])
    small = len(middle) <= INLINE_BYTES_MAX
    return (Splice(start, end, middle.decode(errors="surrogateescape")),) if small else None


def common_length(first: Iterable[object], second: Iterable[object]) -> int:
    count = 0
    for one, other in zip(first, second, strict=False):
        if one != other:
            break
        count += 1
    return count
