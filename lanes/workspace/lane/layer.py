"""A layer is the directory that commands write to. This module puts a tree in it and finds their changes.

This code runs between commands, outside the sandbox, on whatever a command left behind. It therefore
never follows a symlink.
"""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from trio.from_thread import check_cancelled

from lanes.files import FILE_BYTES_MAX, File, TooLarge, Tree, parents, read_file
from lanes.workspace.base.shared_base import SharedBase
from lanes.workspace.disk.files import FileStamp, create, ensure_directory, file_clock_ns, list_dir, remove
from oplog import Change, Entry, content_id

_TOO_LARGE = Entry("file", "")
"""This entry marks a file too large to read. It matches no tree, so the tree's version comes back."""


@dataclass
class LayerChanges:
    files: dict[str, File | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass
class LayerListing:
    """A listing sorts the entries of the tree's directories into files of the tree and unknown paths."""

    directories: list[str] = field(default_factory=lambda: [""])
    known: dict[str, FileStamp] = field(default_factory=dict)
    unknown: dict[str, os.stat_result] = field(default_factory=dict)


class WritableLayer:
    def __init__(self, root: Path, shared: SharedBase) -> None:
        self.root, self._shared = root, shared
        self.tree = shared.tree
        """Commands currently see this tree."""
        self.stamps: dict[str, FileStamp] = {}
        """These files of `tree` are stored in this directory, and not in a lower layer."""
        self.scratch_stamps: dict[str, FileStamp] = {}
        """These files count as scratch until something changes them, whether or not git ignores them."""
        self._command_start_ns: int | None = None

    def mark_command_start(self) -> None:
        self._command_start_ns = file_clock_ns(self.root)

    @property
    def needs_scan(self) -> bool:
        return self._command_start_ns is not None

    def apply(self, changes: Iterable[Change], files: Mapping[str, File | None]) -> None:
        """Apply `changes` to the current tree and to the directory. `files` holds their new contents."""
        tree = self.tree.apply(changes)
        for path in (path for path, file in files.items() if file is None):
            self.stamps.pop(path, None)
            self._delete(path, tree)
        for path, file in files.items():
            if file:
                self._clear_path(path)
                create(self.root / path, file)
                self.stamps[path] = FileStamp.of((self.root / path).lstat())
        self._drop_bytecode(files)
        self.tree = tree

    def scan(self) -> LayerChanges:
        """Return what changed since `mark_command_start`. A cancelled scan can safely be repeated."""
        ensure_directory(self.root)
        result, listing = LayerChanges(), self._list_tree_directories()
        versions: dict[str, Entry | None] = dict.fromkeys(self._deleted_paths(listing))
        result.files.update(dict.fromkeys(versions))

        def read(path: str) -> File | None:
            deleted = path in result.files and result.files[path] is None
            with suppress(TooLarge, PermissionError):
                return None if deleted else self._read_visible(path)
            return None

        found = listing.known | self._find_new_files(listing.unknown, read, result)
        for path, stamp in found.items():
            # A file written in the clock tick in which the command began may change and keep its stamp.
            if stamp != self.stamps.get(path) or stamp.changed_ns >= (self._command_start_ns or 0):
                check_cancelled()
                versions[path] = self._read_entry(path, result)
        self.tree = self.tree.apply(
            Change(path=path, before=self.tree.get(path), after=after)
            for path, after in versions.items()
            if after != self.tree.get(path)
        )
        self.stamps, self._command_start_ns = found, None
        self._drop_bytecode(result.files)
        result.files = dict(sorted(result.files.items()))
        return result

    def mark_as_scratch(self, paths: Iterable[str]) -> None:
        for path in paths:
            self.scratch_stamps[path] = self.stamps.pop(path)
            self.tree = self.tree.apply([Change(path=path, before=self.tree.get(path))])

    def _clear_path(self, path: str) -> None:
        """Remove whatever is at `path`, and make sure that its parents are real directories."""
        for directory in reversed(list(parents(path))):
            self._make_directory(self.root / directory)
        remove(self.root / path)

    def _make_directory(self, target: Path) -> None:
        ensure_directory(target)

    def _delete(self, path: str, tree: Tree) -> None:
        self._clear_path(path)
        with suppress(OSError):
            for directory in parents(path):
                (self.root / directory).rmdir()

    def _deleted_paths(self, listing: LayerListing) -> set[str]:
        return self.stamps.keys() - listing.known.keys()

    def _read_visible(self, path: str) -> File | None:
        return read_file(self.root, path)

    def _list_tree_directories(self) -> LayerListing:
        listing = LayerListing()
        for directory in listing.directories:
            for path, status in list_dir(self.root, directory):
                if _is_file(status) and (path in self.stamps or self.tree.get(path)):
                    listing.known[path] = FileStamp.of(status)
                elif stat.S_ISDIR(status.st_mode) and self.tree.is_directory(path):
                    listing.directories.append(path)
                else:
                    listing.unknown[path] = status
        return listing

    def _find_new_files(
        self, level: dict[str, os.stat_result], read: Callable[[str], File | None], result: LayerChanges
    ) -> dict[str, FileStamp]:
        """Find the new files that are not scratch. Going one depth at a time avoids ignored directories."""
        found: dict[str, FileStamp] = {}
        scratch_filter, suffixes = self._shared.scratch_filter, _suffixes_by_first_component(result.files)
        while level:
            is_directory = {
                path: stat.S_ISDIR(status.st_mode)
                for path, status in level.items()
                if stat.S_ISDIR(status.st_mode)
                or (_is_file(status) and FileStamp.of(status) != self.scratch_stamps.get(path))
            }
            if suffixes:
                for path in is_directory:
                    found.update(self._moved_files(path, level[path], suffixes))
            below: dict[str, os.stat_result] = {}
            for path in scratch_filter.drop_scratch(is_directory, read):
                if is_directory[path]:
                    below.update(list_dir(self.root, path))
                    continue
                stamp = FileStamp.of(level[path])
                if path not in found and (reason := scratch_filter.why_undeliverable(path, stamp.size)):
                    result.notes.append(reason)
                    self.scratch_stamps[path] = stamp
                else:
                    found[path] = stamp
            level = below
        return found

    def _moved_files(
        self, new_path: str, status: os.stat_result, suffixes: Mapping[str, set[str]]
    ) -> Iterator[tuple[str, FileStamp]]:
        """Yield the tree's files that were moved here. A moved file is work even if it looks like scratch."""
        parent, slash, name = new_path.rpartition("/")
        in_new_directory = parent and not self.tree.is_directory(parent)
        if in_new_directory or status.st_ctime_ns >= (self._command_start_ns or 0):
            for path in (parent + slash + suffix for suffix in suffixes.get(name, ())):
                target = self.root / path
                with suppress(OSError):
                    moved = target.lstat()
                    is_new = _is_file(moved) and FileStamp.of(moved) != self.scratch_stamps.get(path)
                    if is_new and moved.st_size <= FILE_BYTES_MAX and _has_no_symlinks(target.parent):
                        yield path, FileStamp.of(moved)

    def _read_entry(self, path: str, result: LayerChanges) -> Entry:
        target = self.root / path
        if not target.is_symlink() and not os.access(target, os.R_OK):
            target.chmod(target.stat().st_mode | stat.S_IRUSR)
        try:
            file = read_file(self.root, path)
        except TooLarge:
            result.notes.append(f"{path} grew to over {FILE_BYTES_MAX >> 20} MB, so that change is dropped.")
            return _TOO_LARGE
        assert file
        entry = Entry(file.mode, content_id(file.content))
        if entry != self.tree.get(path):
            result.files[path] = file
        return entry

    def _drop_bytecode(self, paths: Iterable[str]) -> None:
        """Remove stale bytecode, which Python would trust after a same-size edit within the same second."""
        sources = (path.rpartition("/") for path in paths if path.endswith(".py"))
        stems: dict[str, set[str]] = {}
        for directory, slash, name in sources:
            stems.setdefault(f"{directory}{slash}__pycache__", set()).add(name.partition(".")[0])
        for cache, stale in stems.items():
            target = self.root / cache
            if not self.tree.is_directory(cache) and _has_no_symlinks(target):
                with suppress(OSError):
                    for name in os.listdir(target):
                        if name.partition(".")[0] in stale:
                            remove(target / name)


def _is_file(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)


def _has_no_symlinks(target: Path) -> bool:
    return os.path.realpath(target) == str(target)


def _suffixes_by_first_component(paths: Iterable[str]) -> dict[str, set[str]]:
    """Index the paths' suffixes by first component: `a/b` gives `{"a": {"a/b"}, "b": {"b"}}`."""
    suffixes: dict[str, set[str]] = {}
    for names in (path.split("/") for path in paths):
        for start, name in enumerate(names):
            suffixes.setdefault(name, set()).add("/".join(names[start:]))
    return suffixes
