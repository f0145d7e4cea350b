"""A tree holds a lane's files as an immutable value: the base, plus changes."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

from rpds import HashTrieMap

from oplog import Change, Entry, Mode

Listing = dict[str, Entry]


class File(NamedTuple):
    mode: Mode
    content: bytes


def parents(path: str) -> Iterator[str]:
    """Yield the directories that contain `path`, innermost first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def is_binary(content: bytes) -> bool:
    """Apply the same test as git: look for a NUL byte near the start."""
    return b"\0" in content[:8000]


def is_git_directory(name: str) -> bool:
    """Match `.git`, and also the spellings that macOS and Windows file systems treat as `.git`."""
    return "".join(filter(str.isprintable, name)).rstrip(". ").lower() in (".git", "git~1")


class Base:
    """The base is the working tree as it was when a job began. It is listed lazily, since most views never need it."""

    def __init__(self, load: Callable[[], Listing]) -> None:
        self._load = load

    @cached_property
    def files(self) -> Listing:
        return self._load()

    @cached_property
    def files_under(self) -> Counter[str]:
        counts = Counter[str]()
        for directory, count in Counter(path.rpartition("/")[0] for path in self.files).items():
            for ancestor in (directory, *parents(directory)):
                counts[ancestor] += count
        return counts

    @cached_property
    def id(self) -> str:
        return _digest("", self.files.items())


@dataclass(frozen=True, slots=True, eq=False)
class Tree:
    """A tree is immutable. Versions share their structure, so keeping or forking a tree copies nothing.

    Paths are relative to the repository's root, with `/` between their parts.
    """

    base: Base
    _changed: HashTrieMap[str, Entry | None] = field(default_factory=HashTrieMap)
    _count_deltas: HashTrieMap[str, int] = field(default_factory=HashTrieMap)
    """For each directory, this counts the files added below it minus the files removed."""
    _recounted: dict[str, bool] = field(default_factory=dict, init=False)

    def get(self, path: str) -> Entry | None:
        return self._changed[path] if path in self._changed else self.base.files.get(path)

    def knows(self, path: str) -> bool:
        """Return whether the tree has or once had this file. An ignored file is unknown until a lane changes it."""
        return path in self._changed or path in self.base.files

    def touched(self) -> Iterable[str]:
        """Return every path that a change was applied to, including files that were added and then deleted."""
        return self._changed.keys()

    def is_directory(self, path: str) -> bool:
        delta = self._count_deltas.get(path) or 0
        count = self.base.files_under[path] + delta
        if count > 0 or delta >= 0:
            return count > 0
        # Deleting an ignored file lowers a count that never included it, so a count that fell to zero is redone.
        if path not in self._recounted:
            self._recounted[path] = self._has_files_below(path)
        return self._recounted[path]

    def _has_files_below(self, path: str) -> bool:
        below = [each for each in self._changed if each.startswith(f"{path}/")]
        untouched = self.base.files_under[path] - sum(each in self.base.files for each in below)
        return untouched > 0 or any(self._changed[each] for each in below)

    def listing(self) -> Listing:
        merged = {**self.base.files, **dict(self._changed.items())}
        return {path: entry for path, entry in merged.items() if entry}

    def apply(self, changes: Iterable[Change]) -> Tree:
        """Return the changed tree. The base is not read, so folding a log into state needs no repository."""
        changed, count_deltas = self._changed, self._count_deltas
        for change in changes:
            changed = changed.insert(change.path, change.after)
            if delta := (change.after is not None) - (change.before is not None):
                for directory in parents(change.path):
                    count_deltas = count_deltas.insert(directory, (count_deltas.get(directory) or 0) + delta)
        return Tree(self.base, changed, count_deltas)

    def changes_since(self, earlier: Tree) -> list[Change]:
        """Return the changes that turn `earlier` into this tree, sorted by path."""
        if earlier is self:
            return []
        paths = {*self._changed, *earlier._changed}
        if earlier.base is not self.base:
            paths.update(self.base.files, earlier.base.files)
        versions = ((path, earlier.get(path), self.get(path)) for path in sorted(paths))
        return [Change(path=path, before=old, after=new) for path, old, new in versions if old != new]

    @property
    def id(self) -> str:
        """Two trees on the same base have the same ID if they have the same files, whatever edits led there."""
        base = self.base
        changed = [(path, entry) for path, entry in self._changed.items() if entry != base.files.get(path)]
        return _digest(base.id, changed) if changed else base.id


def _digest(seed: str, entries: Iterable[tuple[str, Entry | None]]) -> str:
    lines = sorted(
        f"{path}\0{entry.mode} {entry.oid}\0" if entry else f"{path}\0\0" for path, entry in entries
    )
    return sha256(os.fsencode(seed + "".join(lines))).hexdigest()[:40]
