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

from trio.from_thread import check_cancelled

from lanes.files.disk import FILE_BYTES_MAX, TooLarge, read_file
from lanes.files.tree import File, Tree, parents
from lanes.workspace.files import Stamp, create, ensure_directory, entries, file_clock_ns, remove
from lanes.workspace.sieve import Sieve
from oplog import Change, Entry, content_id

_UNREAD = Entry("file", "")
"""Stands for a file too large to read. No tree holds it, so the next command gets the tree's version."""


@dataclass
class Survey:
    files: dict[str, File | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass
class Walk:
    """What is in the tree's directories."""

    directories: list[str] = field(default_factory=lambda: [""])
    known: dict[str, Stamp] = field(default_factory=dict)
    strangers: dict[str, os.stat_result] = field(default_factory=dict)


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
        self._handed_over_ns = file_clock_ns(self.root)

    @property
    def needs_survey(self) -> bool:
        return self._handed_over_ns is not None

    def show(self, changes: Iterable[Change], files: Mapping[str, File | None]) -> None:
        """`changes` lead on from what is shown now, and `files` are their results."""
        tree = self.shows.apply(changes)
        for path in (path for path, file in files.items() if file is None):
            self.stamps.pop(path, None)
            self._delete(path, tree)
        for path, file in files.items():
            if file:
                self._make_way(path)
                create(self.root / path, file)
                self.stamps[path] = Stamp.of((self.root / path).lstat())
        self._drop_bytecode(files)
        self.shows = tree

    def survey(self, sieve: Sieve) -> Survey:
        """What changed since `hand_over`. If this is cancelled, it can be done again."""
        ensure_directory(self.root)
        survey, walk = Survey(), self._walk_tree()
        versions: dict[str, Entry | None] = dict.fromkeys(self._vanished(walk))
        survey.files.update(dict.fromkeys(versions))

        def read(path: str) -> File | None:
            with suppress(TooLarge, PermissionError):
                return None if survey.files.get(path, True) is None else self._visible(path)
            return None

        found = walk.known | self._walk_strangers(walk.strangers, sieve, read, survey)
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

    def _make_way(self, path: str) -> None:
        """Leave nothing at `path`, and real directories above it."""
        for directory in reversed(list(parents(path))):
            self._make_directory(self.root / directory)
        remove(self.root / path)

    def _make_directory(self, place: Path) -> None:
        ensure_directory(place)

    def _delete(self, path: str, tree: Tree) -> None:
        self._make_way(path)
        with suppress(OSError):
            for directory in parents(path):
                (self.root / directory).rmdir()

    def _vanished(self, walk: Walk) -> set[str]:
        return self.stamps.keys() - walk.known.keys()

    def _visible(self, path: str) -> File | None:
        return read_file(self.root, path)

    def _walk_tree(self) -> Walk:
        walk = Walk()
        for directory in walk.directories:
            for path, status in entries(self.root, directory):
                if _is_file(status) and (path in self.stamps or self.shows.get(path)):
                    walk.known[path] = Stamp.of(status)
                elif stat.S_ISDIR(status.st_mode) and self.shows.is_directory(path):
                    walk.directories.append(path)
                else:
                    walk.strangers[path] = status
        return walk

    def _walk_strangers(
        self,
        level: dict[str, os.stat_result],
        sieve: Sieve,
        read: Callable[[str], File | None],
        survey: Survey,
    ) -> dict[str, Stamp]:
        """A level at a time, so that an ignored directory is never entered."""
        found: dict[str, Stamp] = {}
        endings = _endings_by_first_name(survey.files)
        while level:
            is_directory = {
                path: stat.S_ISDIR(status.st_mode)
                for path, status in level.items()
                if stat.S_ISDIR(status.st_mode)
                or (_is_file(status) and Stamp.of(status) != self.bystanders.get(path))
            }
            for path in is_directory if endings else ():
                found.update(self._moved_to(path, level[path], endings))
            below: dict[str, os.stat_result] = {}
            for path in sieve.keep(is_directory, read):
                if is_directory[path]:
                    below.update(entries(self.root, path))
                elif path in found or not (objection := sieve.objection(path, level[path].st_size)):
                    found[path] = Stamp.of(level[path])
                else:
                    survey.notes.append(objection)
                    self.bystanders[path] = Stamp.of(level[path])
            level = below
        return found

    def _moved_to(
        self, stranger: str, status: os.stat_result, endings: Mapping[str, set[str]]
    ) -> Iterator[tuple[str, Stamp]]:
        """A file of the tree stays in it when moved, even if a new file of that name would be scratch."""
        holder, slash, name = stranger.rpartition("/")
        in_new_directory = holder and not self.shows.is_directory(holder)
        if in_new_directory or status.st_ctime_ns >= (self._handed_over_ns or 0):
            for path in (holder + slash + ending for ending in endings.get(name, ())):
                place = self.root / path
                with suppress(OSError):
                    moved = place.lstat()
                    is_new = _is_file(moved) and Stamp.of(moved) != self.bystanders.get(path)
                    if is_new and moved.st_size <= FILE_BYTES_MAX and _is_direct(place.parent):
                        yield path, Stamp.of(moved)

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
            if not self.shows.is_directory(cache) and _is_direct(place):
                with suppress(OSError):
                    for name in os.listdir(place):
                        if name.partition(".")[0] in stale:
                            remove(place / name)


def _is_file(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)


def _is_direct(place: Path) -> bool:
    return os.path.realpath(place) == str(place)


def _endings_by_first_name(paths: Iterable[str]) -> dict[str, set[str]]:
    """For `a/b`, that is `a/b` under `a` and `b` under `b`."""
    endings: dict[str, set[str]] = {}
    for names in (path.split("/") for path in paths):
        for start, name in enumerate(names):
            endings.setdefault(name, set()).add("/".join(names[start:]))
    return endings
