"""A layer is the directory that commands write to. This module puts a tree in it and remembers what it holds.

This code runs between commands, outside the sandbox, on whatever a command left behind. It therefore
never follows a symlink.
"""

import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lanes.files import File, Tree, parents
from lanes.workspace.base.extra_files import USERS_COPY
from lanes.workspace.base.shared_base import SharedBase
from lanes.workspace.disk.files import (
    FileStamp,
    create,
    ensure_directory,
    file_clock_ns,
    has_no_symlinks,
    is_file,
    list_dir,
    remove,
)
from lanes.workspace.disk.relocation import Relocation
from lanes.workspace.lane.moves import DeletedFile
from oplog import Change


@dataclass
class LayerListing:
    """A listing sorts the entries of the tree's directories into files of the tree and unknown paths."""

    directories: list[str] = field(default_factory=lambda: [""])
    known: dict[str, FileStamp] = field(default_factory=dict)
    unknown: dict[str, os.stat_result] = field(default_factory=dict)


@dataclass
class EarlierCommands:
    """This is what a lane's earlier commands did that bears on the meaning of a later one."""

    began_ns: int = 0
    added: set[str] = field(default_factory=set)
    deleted: dict[str, DeletedFile] = field(default_factory=dict)
    """Nothing is known yet to have become of these files."""
    carried: dict[str, str] = field(default_factory=dict)
    """This maps each of the user's ignored or unversioned paths that has moved to where it is now."""
    repositories: set[str] = field(default_factory=set)
    """These new `.git` directories have been reported."""
    gitlinks: dict[str, str | None] = field(default_factory=dict)
    """These submodules have another commit in the lane's index, or none."""
    index: FileStamp | None = None


class WritableLayer:
    def __init__(self, root: Path, shared: SharedBase, relocation: Relocation) -> None:
        self.root, self.shared, self.relocation = root, shared, relocation
        self.tree = shared.watched_tree
        """Commands currently see this tree, over the user's ignored files."""
        self.committed = shared.tree
        """The lane's git was last reset to this tree."""
        self.replaced: set[str] = set()
        """At these paths `tree` decides what there is, even if that is nothing, and not the extra files."""
        self.stamps: dict[str, FileStamp] = {}
        """These files of `tree` are stored in this directory, and not in a lower layer."""
        self.scratch_stamps: dict[str, FileStamp] = {}
        """These files count as scratch until something changes them, whether or not git ignores them."""
        self.command_start_ns: int | None = None
        """This is `None` once the last command's changes have been collected."""
        self.history = EarlierCommands()

    def mark_command_start(self) -> None:
        self.command_start_ns = file_clock_ns(self.root)
        self.history.began_ns = self.history.began_ns or self.command_start_ns

    def shows_users_copy(self, path: str) -> bool:
        return path in self.shared.extras.files and path not in self.replaced

    def changes_to(self, tree: Tree) -> list[Change]:
        """Return the changes that make commands see `tree`. An extra file that it never knew is the user's."""
        extras, base = self.shared.extras.files, self.shared.tree.base
        paths = {*tree.touched(), *self.tree.touched()}
        if tree.base is not base:
            paths.update(tree.base.files, base.files)
        changes = []
        for path in sorted(paths):
            current = USERS_COPY if self.shows_users_copy(path) else self.tree.get(path)
            wanted = USERS_COPY if path in extras and not tree.knows(path) else tree.get(path)
            if current != wanted:
                changes.append(Change(path=path, before=self.tree.get(path), after=wanted))
        return changes

    def apply(self, changes: Sequence[Change], files: Mapping[str, File]) -> None:
        """Apply `changes` to the current tree and to the directory. `files` holds their new contents."""
        extras = self.shared.extras
        restored = {change.path for change in changes if change.after == USERS_COPY}
        ignored = restored - extras.watched
        tree = self.tree.apply(
            Change(path=change.path, before=change.before) if change.path in ignored else change
            for change in changes
        )
        for path in (change.path for change in changes if change.after is None):
            self.stamps.pop(path, None)
            self._delete(path, tree)
        for path in restored:
            self.stamps.pop(path, None)
            self._clear_path(path)
            self.relocation.copy(f"{extras.root}/{path}", f"{self.root}/{path}")
            stamps = self.scratch_stamps if path in ignored else self.stamps
            stamps[path] = FileStamp.of((self.root / path).lstat())
        for path, file in files.items():
            self.stamps[path] = self._write(path, file)
        paths = {change.path for change in changes}
        self.drop_bytecode(paths)
        self.tree, self.replaced = tree, (self.replaced | paths) - restored

    def commit(self, start: Tree, changes: Sequence[Change], files: Mapping[str, File]) -> None:
        """Reset the lane's branch and index to `start`, which is the base with `changes`. Its files stay."""
        stamps = {
            path: self.stamps.get(path) if self.tree.get(path) == start.get(path) else None
            for path in {*self.tree.touched(), *files}
            if path in files or self.tree.get(path) != start.get(path)
        }
        entries = {change.path: change.after for change in changes}
        for name, content in self.shared.git.files_at(entries, files, stamps).items():
            self._write(f".git/{name}", File("file", content))

    def _write(self, path: str, file: File) -> FileStamp:
        self._clear_path(path)
        target = self.root / path
        if file.mode == "link" and (relocated := self.relocation.into_lane(file.content)) != file.content:
            create(target, File("link", relocated))
            # Git does not read a file that is older than the index, and so does not see the other target.
            os.utime(target, (1, 1), follow_symlinks=False)
        else:
            create(target, file)
        return FileStamp.of(target.lstat())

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

    def deleted_paths(self, listing: LayerListing) -> set[str]:
        return self.stamps.keys() - listing.known.keys()

    def holder_of(self, path: str) -> Path | None:
        """Return the directory from which commands get `path`, or `None` if they see nothing there."""
        target = self.root / path
        return self.root if os.path.lexists(target) and has_no_symlinks(target.parent) else None

    def list_tree_directories(self) -> LayerListing:
        listing = LayerListing()
        for directory in listing.directories:
            for path, status in list_dir(self.root, directory):
                if is_file(status) and (path in self.stamps or self.tree.get(path)):
                    listing.known[path] = FileStamp.of(status)
                elif stat.S_ISDIR(status.st_mode) and self.tree.is_directory(path):
                    listing.directories.append(path)
                else:
                    listing.unknown[path] = status
        return listing

    def drop_bytecode(self, paths: Iterable[str]) -> None:
        """Remove stale bytecode, which Python would trust after a same-size edit within the same second."""
        sources = (path.rpartition("/") for path in paths if path.endswith(".py"))
        stems: dict[str, set[str]] = {}
        for directory, slash, name in sources:
            stems.setdefault(f"{directory}{slash}__pycache__", set()).add(name.partition(".")[0])
        for cache, stale in stems.items():
            target = self.root / cache
            if not self.tree.is_directory(cache) and has_no_symlinks(target):
                with suppress(OSError):
                    for name in os.listdir(target):
                        if name.partition(".")[0] in stale:
                            remove(target / name)
