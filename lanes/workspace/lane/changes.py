"""This module decides what a command changed. Each change is delivered, is scratch, or is dropped with a reason."""

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

import pygit2
from trio.from_thread import check_cancelled

from lanes.files import FILE_BYTES_MAX, File, TooLarge, parents, read_file
from lanes.workspace.base.extra_files import USERS_COPY
from lanes.workspace.disk.archives import member_names
from lanes.workspace.disk.files import FileStamp, ensure_directory
from lanes.workspace.lane.carried import CarriedFiles
from lanes.workspace.lane.layer import LayerListing, WritableLayer
from lanes.workspace.lane.moves import DeletedFile, MoveFinder, ScratchFile, unexplained
from lanes.workspace.lane.new_files import find_new_files, list_scratch
from oplog import Change, Entry, content_id

_DROPPED = Entry("file", "")
"""This entry marks a file whose change was dropped. It matches no tree, so the tree's version comes back."""
_TOO_LARGE = f"It is over {FILE_BYTES_MAX >> 20} MB."
_REPOSITORY_STAYS = "It is a repository of its own, so it is not removed."


@dataclass
class LayerChanges:
    """These fields mean the same as those of `CommandResult`."""

    files: dict[str, File | None] = field(default_factory=dict)
    originals: dict[str, File] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)


class _Undeliverable(Exception):
    """The argument says why a file cannot be delivered."""


def collect_changes(layer: WritableLayer) -> LayerChanges:
    """Return what changed since `mark_command_start`. A cancelled call can safely be repeated."""
    ensure_directory(layer.root)
    return _ChangeCollector(layer).collect()


def mark_as_scratch(layer: WritableLayer, added: Iterable[str]) -> None:
    """Make the `added` files scratch, and rule out that any present scratch is what a deleted file became."""
    new = find_new_files(layer, layer.list_tree_directories().unknown)
    layer.scratch_stamps.update(
        (path, file.stamp) for path, file in list_scratch(layer, new, thorough=True).items()
    )
    for path in added:
        layer.scratch_stamps[path] = layer.stamps.pop(path)
        layer.tree = layer.tree.apply([Change(path=path, before=layer.tree.get(path))])


class _ChangeCollector:
    def __init__(self, layer: WritableLayer) -> None:
        self._layer, self._extras, self._history = layer, layer.shared.extras, layer.history
        self._start_ns = layer.command_start_ns or 0
        self._result = LayerChanges()
        self._versions: dict[str, Entry | None] = {}
        self._stamps: dict[str, FileStamp] = {}
        self._new_scratch: dict[str, FileStamp] = {}
        self._to_restore: set[str] = set()
        self._deleted = {path: old for path, old in layer.history.deleted.items() if not layer.tree.get(path)}

    def collect(self) -> LayerChanges:
        layer, result = self._layer, self._result
        listing = layer.list_tree_directories()
        deleted, new = layer.deleted_paths(listing), find_new_files(layer, listing.unknown)
        scratch = list_scratch(layer, new, thorough=bool(deleted)) if deleted or self._deleted else {}
        added = set(filter(layer.tree.get, self._history.added - deleted)) if deleted else set()
        carried = CarriedFiles(layer, deleted, new.work, {*scratch, *added})
        result.dropped.update(carried.stranded())
        for path in sorted(deleted):
            self._delete(path, listing)
        for path, stamp in listing.known.items():
            # A file written in the clock tick in which the command began may change and keep its stamp.
            if stamp != layer.stamps.get(path) or stamp.changed_ns >= self._start_ns:
                self._examine(path, stamp)
        self._stamps.update(listing.known)
        for path, stamp in new.work.items():
            if origin := carried.origin_of(path):
                self._new_scratch[path] = stamp
                if origin not in self._extras.ignored:
                    result.dropped.setdefault(origin, f"It was moved, so the change to {path} is lost.")
            elif not self._examine(path, stamp):
                scratch[path] = ScratchFile(stamp)
        # An earlier command may have copied the directory that this one removed.
        for path in (path for path in added if carried.origin_of(path) in carried.moved):
            self._new_scratch[path] = self._stamps.pop(path)
            self._versions[path] = result.files[path] = None
        self._follow_moves(
            {path: file for path, file in scratch.items() if not carried.origin_of(path)}, added
        )
        for path in new.repositories - self._history.repositories:
            result.dropped[path] = "A new repository cannot be delivered. The files beside it are."
        self._check_gitlinks()
        self._history.carried, self._history.repositories = carried.places, new.repositories
        return self._finish()

    def _finish(self) -> LayerChanges:
        layer, result = self._layer, self._result
        added = (path for path, file in result.files.items() if file and not layer.tree.get(path))
        self._history.added.update(added)
        self._history.deleted = self._deleted
        layer.tree = layer.tree.apply(
            Change(path=path, before=layer.tree.get(path), after=after)
            for path, after in self._versions.items()
            if after != layer.tree.get(path)
        )
        layer.replaced.update(result.files, self._to_restore)
        layer.scratch_stamps.update(self._new_scratch)
        layer.stamps, layer.command_start_ns = self._stamps, None
        layer.drop_bytecode(result.files)
        return LayerChanges(
            dict(sorted(result.files.items())), result.originals, dict(sorted(result.dropped.items()))
        )

    def _delete(self, path: str, listing: LayerListing) -> None:
        layer, result = self._layer, self._result
        self._versions[path] = None
        for part in (path, *parents(path)):
            status = listing.unknown.get(part)
            if status and (stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)):
                result.dropped[part] = "It was replaced by a pipe or a socket, which git cannot store."
                self._to_restore.add(path)
                return
            if part in self._extras.repositories and not self._is_directory(part):
                result.dropped.setdefault(part, _REPOSITORY_STAYS)
                return
        try:
            original = self._original(path)
        except _Undeliverable as error:
            result.dropped.setdefault(path, str(error))
            return
        entry = layer.tree.get(path)
        assert entry
        lower = self._extras.root if original else layer.shared.tree_root
        stamp = layer.stamps.get(path) or FileStamp.of((lower / path).lstat())
        self._deleted[path] = DeletedFile(content_id(original.content) if original else entry.oid, stamp)
        self._deliver(path, None, original)

    def _examine(self, path: str, stamp: FileStamp) -> bool:
        """Deliver a file if it has changed. Return False if it cannot be delivered."""
        check_cancelled()
        before = self._layer.tree.get(path)
        try:
            file, original = self._read(path), self._original(path)
        except _Undeliverable as error:
            if not self._looks_like_users_copy(path, stamp):
                self._result.dropped[path] = str(error)
            if not before:
                self._new_scratch[path] = stamp
            elif before != USERS_COPY:
                self._versions[path] = _DROPPED
            return False
        if file != original:
            self._stamps[path] = stamp
            self._versions[path] = entry = Entry(file.mode, content_id(file.content))
            if entry != before:
                self._deliver(path, file, original)
        elif path in self._extras.watched:
            self._stamps[path], self._versions[path] = stamp, USERS_COPY
        else:
            self._new_scratch[path] = stamp
        return True

    def _deliver(self, path: str, file: File | None, original: File | None) -> None:
        self._result.files[path] = file
        if original:
            self._result.originals[path] = original

    def _follow_moves(self, scratch: Mapping[str, ScratchFile], added: Iterable[str]) -> None:
        """Deliver the scratch that deleted files became. If that cannot be done, do not deliver the deletion."""
        layer, files = self._layer, self._result.files
        if not self._deleted:
            return
        entries = ((path, self._versions.get(path, layer.tree.get(path))) for path in chain(added, files))
        without_content, without_name = unexplained(
            self._deleted, {path: new.oid for path, new in entries if new}
        )
        finder = MoveFinder(
            scratch, self._start_ns, self._content_id, lambda path: member_names(layer.root / path)
        )
        delivered: dict[str, bool] = {}
        deleted, self._deleted = self._deleted, {}
        for old in sorted(without_content):
            targets = finder.by_content(deleted[old], only_recent=old not in without_name)
            if old in without_name and old in files:
                targets += finder.by_name(old, lambda directory: not layer.holder_of(directory))
            for path in set(targets) - delivered.keys():
                delivered[path] = self._examine(path, scratch[path].stamp)
            if not targets and old in without_name:
                self._deleted[old] = deleted[old]
            elif targets and old in files and not any(map(delivered.get, targets)):
                self._keep(
                    old, f"It is not deleted, because it became {targets[0]}, which cannot be delivered."
                )

    def _keep(self, path: str, reason: str) -> None:
        """Take back a deletion, unless another change needs the file out of the way."""
        files = self._result.files
        if not (any(map(files.get, parents(path))) or self._layer.holder_of(path)):
            del files[path]
            self._result.originals.pop(path, None)
            self._result.dropped[path] = reason
            self._to_restore.add(path)

    def _read(self, path: str) -> File:
        layer, target = self._layer, self._layer.root / path
        if not layer.tree.get(path) and not self._extras.hidden_secrets.isdisjoint((path, *parents(path))):
            raise _Undeliverable(
                "You have a file there that is hidden from lanes. --expose lets them change it."
            )
        if path in self._extras.repositories:
            raise _Undeliverable(_REPOSITORY_STAYS)
        if not target.is_symlink() and not os.access(target, os.R_OK):
            target.chmod(target.stat().st_mode | stat.S_IRUSR)
        try:
            file = read_file(layer.root, path)
        except TooLarge:
            raise _Undeliverable(_TOO_LARGE) from None
        assert file
        content = layer.relocation.content(file.content)
        # A path of another length would break the offsets and checksums in a binary file.
        if content != file.content and b"\0" in content:
            raise _Undeliverable(
                "It is binary and holds the path of the lane's checkout. Use the overlay back end."
            )
        return File(file.mode, content)

    def _is_directory(self, path: str) -> bool:
        holder = self._layer.holder_of(path)
        return holder is not None and stat.S_ISDIR((holder / path).lstat().st_mode)

    def _content_id(self, path: str) -> str | None:
        check_cancelled()
        with suppress(TooLarge, PermissionError):
            if file := read_file(self._layer.root, path):
                return content_id(self._layer.relocation.content(file.content))
        return None

    def _original(self, path: str) -> File | None:
        try:
            return read_file(self._extras.root, path) if self._layer.shows_users_copy(path) else None
        except TooLarge:
            raise _Undeliverable(_TOO_LARGE) from None

    def _looks_like_users_copy(self, path: str, stamp: FileStamp) -> bool:
        if not self._layer.shows_users_copy(path):
            return False
        status = (self._extras.root / path).lstat()
        return (status.st_size, status.st_mtime_ns) == (stamp.size, stamp.modified_ns)

    def _check_gitlinks(self) -> None:
        """Report the submodules that this command gave another commit in the lane's index, or took out of it."""
        layer, history, gitlinks = self._layer, self._history, self._layer.shared.git.gitlinks
        if not gitlinks or layer.holder_of(".git/index") != layer.root:
            return
        status = (layer.root / ".git/index").lstat()
        if stat.S_ISREG(status.st_mode) and FileStamp.of(status) != history.index:
            history.index = FileStamp.of(status)
            with suppress(pygit2.GitError, OSError, UnicodeError):
                index = pygit2.Index(str(layer.root / ".git/index"))
                for path, committed in gitlinks.items():
                    oid = str(index[path].id) if path in index else None
                    if oid not in (committed, history.gitlinks.get(path, committed)):
                        reason = "It is a submodule, and a change to the commit that it records cannot be delivered."
                        self._result.dropped.setdefault(path, reason)
                    history.gitlinks[path] = oid
