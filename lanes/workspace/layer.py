"""A directory that commands write to: making it show a tree, and finding out what they changed.

Everything here happens between commands, outside the sandbox, on what a command left behind. So no
link is ever followed.
"""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from trio.from_thread import check_cancelled

from lanes.disk import FILE_BYTES_MAX, TooLarge, read_file
from lanes.tree import File, Tree, parents
from lanes.workspace.scratch import remove
from lanes.workspace.sieve import Sieve
from oplog import Change, Entry, content_id

_UNREAD = Entry("file", "")
"""Stands for a file too large to read. No tree holds it, so the next command gets the tree's version."""


class Stamp(NamedTuple):
    """Changes when the file does. A program can set `modified_ns` back, but not `changed_ns`."""

    changed_ns: int
    modified_ns: int
    size: int
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino)


@dataclass
class Survey:
    files: dict[str, File | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def create(place: str | Path, file: File) -> None:
    if file.mode == "link":
        os.symlink(file.content, place)
        return
    mode = 0o777 if file.mode == "exec" else 0o666
    with open(os.open(place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
        stream.write(file.content)


def entries(root: Path, directory: str) -> Iterator[tuple[str, os.stat_result]]:
    """The paths directly in `directory`. Directories among them become accessible, if they were not."""
    check_cancelled()
    prefix = f"{directory}/" if directory else ""
    for entry in list(os.scandir(f"{root}/{directory}")):
        status = entry.stat(follow_symlinks=False)
        if stat.S_ISDIR(status.st_mode) and ~status.st_mode & stat.S_IRWXU:
            os.chmod(entry, status.st_mode | stat.S_IRWXU)
        yield prefix + entry.name, status


class Layer:
    def __init__(self, root: Path, shows: Tree) -> None:
        self.root = root
        self.shows = shows
        self.stamps: dict[str, Stamp] = {}
        """The files of `shows` that are in this very directory."""
        self.bystanders: dict[str, Stamp] = {}
        """Files that are scratch for as long as nothing touches them, whether ignored or not."""
        self._handed_over_ns: int | None = None

    def hand_over(self) -> None:
        """A command is about to run."""
        os.utime(self.root)
        self._handed_over_ns = self.root.stat().st_ctime_ns

    @property
    def needs_survey(self) -> bool:
        return self._handed_over_ns is not None

    def show(self, tree: Tree, files: Mapping[str, File | None]) -> None:
        """`files` is how `tree` differs from what is shown now."""
        for path in (path for path, file in files.items() if file is None):
            self.stamps.pop(path, None)
            self._delete(path, tree)
        for path, file in files.items():
            if file:
                self.make_way(path)
                create(self.root / path, file)
                self.stamps[path] = Stamp.of((self.root / path).lstat())
        self._drop_bytecode(files)
        self.shows = tree

    def survey(self, sieve: Sieve) -> Survey:
        """What changed since `hand_over`. If this is cancelled, it can be done again."""
        self.reopen()
        survey, (known, strangers) = Survey(), self._walk_tree()
        versions: dict[str, Entry | None] = dict.fromkeys(self._vanished(known))
        survey.files.update(dict.fromkeys(versions))

        def read(path: str) -> File | None:
            with suppress(TooLarge, PermissionError):
                return None if survey.files.get(path, True) is None else self._visible(path)
            return None

        found = known | self._walk_strangers(strangers, sieve, read, survey.notes)
        for path, stamp in found.items():
            # A file written in the very tick in which the command began may change and keep its stamp.
            if stamp != self.stamps.get(path) or stamp.changed_ns >= (self._handed_over_ns or 0):
                check_cancelled()
                versions[path] = self._examine(path, survey)
        self.shows = self.shows.apply(
            Change(path=path, before=self.shows.get(path), after=after)
            for path, after in versions.items()
            if after != self.shows.get(path)
        )
        self.stamps, self._handed_over_ns = found, None
        self._drop_bytecode(survey.files)
        survey.files = dict(sorted(survey.files.items()))
        return survey

    def disown(self, paths: Iterable[str]) -> None:
        """Turn files that a command created into scratch."""
        for path in paths:
            self.bystanders[path] = self.stamps.pop(path)
            self.shows = self.shows.apply([Change(path=path, before=self.shows.get(path))])

    def reopen(self) -> None:
        """Undo whatever a command did to the root itself."""
        if self.root.is_symlink() or not self.root.is_dir():
            remove(self.root)
            self.root.mkdir()
        self.root.chmod(0o755)

    def make_way(self, path: str) -> None:
        """Leave nothing at `path`, and real directories above it."""
        for directory in reversed(list(parents(path))):
            place = self.root / directory
            if place.is_symlink() or not place.is_dir():
                self._make_directory(place)
            elif not os.access(place, os.R_OK | os.W_OK | os.X_OK):
                place.chmod(0o755)
        remove(self.root / path)

    def _make_directory(self, place: Path) -> None:
        remove(place)
        place.mkdir()

    def _delete(self, path: str, tree: Tree) -> None:
        self.make_way(path)
        with suppress(OSError):
            for directory in parents(path):
                (self.root / directory).rmdir()

    def _vanished(self, known: Mapping[str, Stamp]) -> set[str]:
        return self.stamps.keys() - known.keys()

    def _visible(self, path: str) -> File | None:
        return read_file(self.root, path)

    def _walk_tree(self) -> tuple[dict[str, Stamp], dict[str, os.stat_result]]:
        """The tree's files, and what else is in the tree's directories."""
        known, strangers, pending = {}, {}, [""]
        while pending:
            for path, status in entries(self.root, pending.pop()):
                if _is_file(status) and (path in self.stamps or self.shows.get(path)):
                    known[path] = Stamp.of(status)
                elif stat.S_ISDIR(status.st_mode) and self.shows.is_directory(path):
                    pending.append(path)
                else:
                    strangers[path] = status
        return known, strangers

    def _walk_strangers(
        self,
        level: dict[str, os.stat_result],
        sieve: Sieve,
        read: Callable[[str], File | None],
        notes: list[str],
    ) -> dict[str, Stamp]:
        """A level at a time, so that an ignored directory is never entered."""
        found = {}
        while level:
            is_directory = {
                path: stat.S_ISDIR(status.st_mode)
                for path, status in level.items()
                if stat.S_ISDIR(status.st_mode)
                or (_is_file(status) and Stamp.of(status) != self.bystanders.get(path))
            }
            below: dict[str, os.stat_result] = {}
            for path in sieve.keep(is_directory, read, notes):
                if is_directory[path]:
                    below.update(entries(self.root, path))
                elif level[path].st_size > FILE_BYTES_MAX:
                    notes.append(f"{path} is over {FILE_BYTES_MAX >> 20} MB, so it stays in this lane.")
                else:
                    found[path] = Stamp.of(level[path])
            level = below
        return found

    def _examine(self, path: str, survey: Survey) -> Entry:
        place = self.root / path
        if not place.is_symlink() and not os.access(place, os.R_OK):
            place.chmod(place.stat().st_mode | stat.S_IRUSR)
        try:
            file = read_file(self.root, path)
        except TooLarge:
            survey.notes.append(f"{path} grew to over {FILE_BYTES_MAX >> 20} MB, so that change is dropped.")
            return _UNREAD
        assert file
        entry = Entry(file.mode, content_id(file.content))
        if entry != self.shows.get(path):
            survey.files[path] = file
        return entry

    def _drop_bytecode(self, paths: Iterable[str]) -> None:
        """Python trusts bytecode whose source has the same size and was written in the same second."""
        sources = (path.rpartition("/") for path in paths if path.endswith(".py"))
        stems: dict[str, set[str]] = {}
        for directory, slash, name in sources:
            stems.setdefault(f"{directory}{slash}__pycache__", set()).add(name.partition(".")[0])
        for cache, stale in stems.items():
            place = self.root / cache
            if not self.shows.is_directory(cache) and os.path.realpath(place) == str(place):
                with suppress(OSError):
                    for name in os.listdir(place):
                        if name.partition(".")[0] in stale:
                            remove(place / name)


def _is_file(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
