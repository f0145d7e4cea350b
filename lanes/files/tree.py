"""A lane's files as a value: the pinned base, plus changes."""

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
    """The directories that hold `path`, innermost first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def is_binary(content: bytes) -> bool:
    """Git's own test."""
    return b"\0" in content[:8000]


def is_git_directory(name: str) -> bool:
    """Also the spellings that macOS and Windows file systems take for `.git`."""
    return "".join(filter(str.isprintable, name)).rstrip(". ").lower() in (".git", "git~1")


class Base:
    """The working tree as it stood when a job began. Listed on first use: most views never ask."""

    def __init__(self, load: Callable[[], Listing]) -> None:
        self._load = load

    @cached_property
    def files(self) -> Listing:
        return self._load()

    @cached_property
    def files_under(self) -> Counter[str]:
        counts = Counter[str]()
        for directory, count in Counter(path.rpartition("/")[0] for path in self.files).items():
            for holder in (directory, *parents(directory)):
                counts[holder] += count
        return counts

    @cached_property
    def id(self) -> str:
        return _digest("", self.files.items())


@dataclass(frozen=True, slots=True, eq=False)
class Tree:
    """Immutable. Versions share their structure, so keeping or forking one costs a pointer.

    Paths are relative to the repository's root, with `/` between their parts.
    """

    base: Base
    _changed: HashTrieMap[str, Entry | None] = field(default_factory=HashTrieMap)
    _gained_under: HashTrieMap[str, int] = field(default_factory=HashTrieMap)

    def get(self, path: str) -> Entry | None:
        return self._changed[path] if path in self._changed else self.base.files.get(path)

    def knows(self, path: str) -> bool:
        """Whether the tree has, or has had, this file. An ignored file is unknown until a lane changes it."""
        return path in self._changed or path in self.base.files

    def is_directory(self, path: str) -> bool:
        return self.base.files_under[path] + (self._gained_under.get(path) or 0) > 0

    def listing(self) -> Listing:
        merged = {**self.base.files, **dict(self._changed.items())}
        return {path: entry for path, entry in merged.items() if entry}

    def apply(self, changes: Iterable[Change]) -> Tree:
        """Does not read the base, so folding a log needs no repository."""
        changed, gained_under = self._changed, self._gained_under
        for change in changes:
            changed = changed.insert(change.path, change.after)
            if gain := (change.after is not None) - (change.before is not None):
                for directory in parents(change.path):
                    gained_under = gained_under.insert(directory, (gained_under.get(directory) or 0) + gain)
        return Tree(self.base, changed, gained_under)

    def changes_since(self, earlier: Tree) -> list[Change]:
        """What turns `earlier` into this tree, in order of path."""
        if earlier is self:
            return []
        paths = {*self._changed, *earlier._changed}
        if earlier.base is not self.base:
            paths.update(self.base.files, earlier.base.files)
        versions = ((path, earlier.get(path), self.get(path)) for path in sorted(paths))
        return [Change(path=path, before=old, after=new) for path, old, new in versions if old != new]

    @property
    def id(self) -> str:
        """Equal for equal files on one base, however they came about."""
        changed = [
            (path, entry) for path, entry in self._changed.items() if entry != self.base.files.get(path)
        ]
        return _digest(self.base.id, changed) if changed else self.base.id


def _digest(seed: str, entries: Iterable[tuple[str, Entry | None]]) -> str:
    lines = sorted(
        f"{path}\0{entry.mode} {entry.oid}\0" if entry else f"{path}\0\0" for path, entry in entries
    )
    return sha256(os.fsencode(seed + "".join(lines))).hexdigest()[:40]
