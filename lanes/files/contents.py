"""This module reads and stores the file contents that a tree's entries refer to."""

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
    """Content is found by its ID in git's objects or the session's blobs, or is rebuilt by replaying logged edits."""

    def __init__(self, objects_dir: Path, blobs: Blobs) -> None:
        self.blobs = blobs
        self._objects_dir = objects_dir
        self._edits_by_result: dict[str, Change] = {}
        self._cache = OrderedDict[str, bytes]()
        self._cached_bytes = 0
        self.learn_more: Callable[[], None] | None = None
        """A log reader that skipped edits sets this callback to load them. It is called once, when an edit is missing."""

    def learn(self, changes: Iterable[Change]) -> None:
        """Register logged edits, so that `read` can rebuild the content that they produced."""
        for change in changes:
            if change.after and change.splices is not None:
                # The first edit to produce this content wins. A later one, such as a revert, could form a cycle.
                self._edits_by_result.setdefault(change.after.oid, change)

    def read(self, oid: str) -> bytes:
        if oid in self._cache:
            self._cache.move_to_end(oid)
            return self._cache[oid]
        edits: dict[str, Change] = {}
        source: str | None = oid
        content: bytes | None = b""
        while source and (content := self._read_stored(source)) is None:
            if source not in self._edits_by_result and (learn_more := self.learn_more):
                self.learn_more = None
                # All edits are registered again in order, so that the first edit for each content still wins.
                self._edits_by_result.clear()
                learn_more()
                return self.read(oid)
            if source in edits or source not in self._edits_by_result:
                message = f"The content {source} is missing from git's objects and the session's blobs."
                raise CorruptLog(message)
            edit = edits[source] = self._edits_by_result[source]
            source = edit.before.oid if edit.before else None
        content = content or b""
        for edit in reversed(edits.values()):
            content = spliced(content, edit.splices or ())
            # Intermediate versions are cached, because a caller that walks a file's history will want them next.
            if edit.after and edit.after.oid != oid:
                self._add_to_cache(edit.after.oid, content)
        if edits and content_id(content) != oid:
            self._cache.clear()
            self._cached_bytes = 0
            raise CorruptLog(f"The logged edits do not add up to the content {oid}.")
        self._add_to_cache(oid, content)
        return content

    def require(self, oid: str) -> None:
        """Raise `CorruptLog` unless the content is available. Checking git's own objects is left to `git fsck`."""
        if not self._objects.exists(oid):
            self.read(oid)

    def file(self, entry: Entry) -> File:
        return File(entry.mode, self.read(entry.oid))

    def edited(self, path: str, before: Entry, splices: tuple[Splice, ...]) -> Change:
        content = spliced(self.read(before.oid), splices)
        after = Entry(before.mode, content_id(content))
        self._add_to_cache(after.oid, content)
        return Change(path=path, before=before, after=after, splices=splices)

    async def store(self, files: Mapping[str, tuple[Entry | None, File | None]]) -> tuple[Change, ...]:
        """Given each path's old entry and new file, store the new content and return the changes to log."""
        changes, blobs = [], []
        for path, (before, file) in sorted(files.items()):
            after = Entry(file.mode, content_id(file.content)) if file else None
            splices = None
            if file and after and not (before and before.oid == after.oid):
                splices = _as_splices(self.read(before.oid) if before else b"", file.content)
                self._add_to_cache(after.oid, file.content)
                if splices is None:
                    blobs.append(file.content)
            if before != after:
                changes.append(Change(path=path, before=before, after=after, splices=splices))
        await self.keep(*blobs)
        return tuple(changes)

    async def keep(self, *contents: bytes) -> list[str]:
        import trio  # Importing here saves about 75 ms for views, which read contents without an event loop.

        return await trio.to_thread.run_sync(self.blobs.put, contents) if contents else []

    @cached_property
    def _objects(self) -> "Odb":
        from pygit2 import Odb, option  # Importing here saves about 40 ms when no content is read.
        from pygit2.enums import Option

        # Hashes are not verified on reading. Git does not verify them either, and zlib's checksum finds damage.
        option(Option.ENABLE_STRICT_HASH_VERIFICATION, False)
        option(Option.SET_MWINDOW_SIZE, PACK_WINDOW_BYTES)
        option(Option.SET_MWINDOW_MAPPED_LIMIT, PACK_WINDOW_BYTES * 8)
        return Odb(str(self._objects_dir))

    def _read_stored(self, oid: str) -> bytes | None:
        if oid in self._cache:
            return self._cache[oid]
        try:
            return self._objects.read(oid)[1]
        except KeyError:
            return self.blobs.get(oid)

    def _add_to_cache(self, oid: str, content: bytes) -> None:
        if oid not in self._cache:
            self._cache[oid] = content
            self._cached_bytes += len(content)
        while self._cached_bytes > CACHE_BYTES_MAX and len(self._cache) > 1:
            self._cached_bytes -= len(self._cache.popitem(last=False)[1])


def _as_splices(old: bytes, new: bytes) -> tuple[Splice, ...] | None:
    """Return one splice for the lines between the common prefix and suffix, or `None` if it is too large to log inline."""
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
