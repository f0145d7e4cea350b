"""Writing changes to the user's files: all of them or none, and never over a version that has not been stored.

Each new version is first written beside its place, and synced. It then takes the name of the *draft*, and swaps names with
the file. So a draft is always whole: the new version, or the file exactly as it was replaced. That is deleted only once
it proves to be the expected version.
"""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from lanes.files import File, TooLarge, parents, read_file
from lanes.git.snapshot import DRAFT_PREFIX
from oplog import Change, Entry, content_id
from orchestrator.delivery.atomic import SPARE_SUFFIX, exchange, rename_to_new
from orchestrator.delivery.modes import with_executable_bit

_UNFINISHED_SUFFIX = "-new"


class ChangedMeanwhile(Exception):
    """The user saved the files that the arguments name while the changes were being written."""


@dataclass
class Transaction:
    root: Path
    writes: Sequence[Change]
    files: Mapping[str, File]
    """This has the new version of each path that is not deleted."""
    modes: Mapping[str, int]
    """New files and directories get these modes. A directory's name ends in a slash."""
    sync_files: Callable[[Collection[Path]], None]
    rolled_back: bool = False
    """True if `run` failed and left none of its changes in the files."""
    rescued: list[str] = field(default_factory=list)
    """Saves by the user that could not be put back in their place are kept under these paths."""
    _drafts: dict[str, Path] = field(default_factory=dict)
    _made: set[Path] = field(default_factory=set)

    def run(self) -> None:
        """Raise `ChangedMeanwhile` or `OSError` after rolling back as much as can be without losing a save."""
        done, written = list[Change](), {change.path for change in self.writes}
        self._drafts = {path: self._draft_for(path, written) for path in written}
        try:
            for path, file in self.files.items():
                self._write_draft(path, file)
            self.sync_files(
                [self._unfinished(path) for path, file in self.files.items() if file.mode != "link"]
            )
            for change in self._in_safe_order():
                self._swap_in(change)
                done.append(change)
            # The replaced files are compared last, to catch a program that still had one open and wrote to it.
            if late := [
                each.path
                for each in done
                if each.before and not self._holds(self._drafts[each.path], each.before)
            ]:
                raise ChangedMeanwhile(*late)
            self._sync_directories()
        except (OSError, ChangedMeanwhile):
            self.rolled_back = sum(map(self._swap_out, reversed(done))) == len(done)
            self.clear_drafts()
            _remove_empty(self._made)
            self._sync_directories()
            raise
        for change in done:
            if change.before:
                self._drafts[change.path].unlink(missing_ok=True)
        _remove_empty(
            {self.root / each for change in done if not change.after for each in parents(change.path)}
        )
        self._sync_directories()

    def clear_drafts(self) -> None:
        """Deal with what a failure or a crash left under drafts' names. A save by the user is never deleted."""
        for change in self.writes:
            # A draft goes in the deepest directory that existed, and more may have been made since.
            for directory in (*parents(change.path), ""):
                for suffix in (_UNFINISHED_SUFFIX, SPARE_SUFFIX, ""):
                    draft = os.path.join(self.root, directory, _draft_name(change.path) + suffix)
                    if os.path.lexists(draft):
                        self._clear_draft(change, Path(draft))

    def _clear_draft(self, change: Change, draft: Path) -> None:
        place = self.root / change.path
        if draft.name.endswith(_UNFINISHED_SUFFIX):
            return draft.unlink()
        if draft.name.endswith(SPARE_SUFFIX) and not os.path.lexists(place):
            return rename_to_new(draft, place)
        if any(entry and self._holds(draft, entry) for entry in (change.before, change.after)):
            return draft.unlink()
        if self._holds(place, change.after):
            # The draft is a save that the swap displaced, so it goes back.
            with suppress(OSError):
                self._put_back(change, draft)
                return self._clear_draft(change, draft) if change.after else None
        names = (f"{place.name[:200]}.pi-saved-{number}" for number in count(1))
        saved = draft.with_name(next(name for name in names if not os.path.lexists(draft.with_name(name))))
        rename_to_new(draft, saved)
        return self.rescued.append(str(saved.relative_to(self.root)))

    def _in_safe_order(self) -> list[Change]:
        """Create before deleting, except where the deleted file is in the way of a new one."""
        # Names are compared without case, since on some file systems `A` is in the way of `a`.
        new_files = {path.casefold() for path in self.files}
        new_places = new_files.union(each for path in new_files for each in parents(path))

        def is_in_the_way(change: Change) -> bool:
            name = change.path.casefold()
            return not change.after and (name in new_places or not new_files.isdisjoint(parents(name)))

        return sorted(self.writes, key=lambda change: (not is_in_the_way(change), not change.after))

    def _swap_in(self, change: Change) -> None:
        place, draft = self.root / change.path, self._drafts[change.path]
        try:
            if change.after is None:
                rename_to_new(place, draft)
            elif change.before:
                exchange(self._unfinished(change.path).rename(draft), place)
            else:
                if place.is_dir() and not place.is_symlink():
                    _remove_empty([place, *place.rglob("*")])
                self._make_directories(change.path)
                rename_to_new(self._unfinished(change.path), place)
        except (FileNotFoundError, FileExistsError, NotADirectoryError):
            raise ChangedMeanwhile(change.path) from None

    def _swap_out(self, change: Change) -> bool:
        """Take one change back, unless the user has already edited the new version."""
        place = self.root / change.path
        with suppress(OSError):
            if change.after is None and place in self._made:
                _remove_empty([place, *place.rglob("*")])
            if self._holds(place, change.after):
                self._put_back(change, self._drafts[change.path])
                return True
        return False

    def _put_back(self, change: Change, draft: Path) -> None:
        place = self.root / change.path
        if change.after is None:
            self._make_directories(change.path)
            rename_to_new(draft, place)
        elif change.before:
            exchange(draft, place)
        else:
            rename_to_new(place, draft)

    def _draft_for(self, path: str, written: Collection[str]) -> Path:
        """Choose the deepest real directory that stays, so that the rename is within one file system."""
        usable = (
            name
            for name in parents(path)
            if (self.root / name).is_dir()
            and not any(each in written or (self.root / each).is_symlink() for each in (name, *parents(name)))
        )
        return self.root / next(usable, "") / _draft_name(path)

    def _unfinished(self, path: str) -> Path:
        return Path(f"{self._drafts[path]}{_UNFINISHED_SUFFIX}")

    def _write_draft(self, path: str, file: File) -> None:
        draft, place, executable = self._unfinished(path), self.root / path, file.mode == "exec"
        if file.mode == "link":
            return draft.symlink_to(os.fsdecode(file.content))
        with open(
            os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if executable else 0o666), "wb"
        ) as out:
            mode = self.modes.get(path)
            if place.is_file() and not place.is_symlink():
                old = place.stat()
                mode = stat.S_IMODE(old.st_mode) & self.modes.get(path, 0o7777)
                with suppress(PermissionError):
                    os.fchown(out.fileno(), old.st_uid, old.st_gid)
            if mode is not None:
                os.fchmod(out.fileno(), with_executable_bit(mode, executable=executable))
            out.write(file.content)
        return None

    def _make_directories(self, path: str) -> None:
        for name in reversed(list(parents(path))):
            if not (directory := self.root / name).is_dir():
                # The owner must be able to fill the directory, whatever its mode was.
                directory.mkdir(self.modes.get(f"{name}/", 0o777) | stat.S_IRWXU)
                self._made.add(directory)

    def _holds(self, place: Path, entry: Entry | None) -> bool:
        if entry is None:
            return not os.path.lexists(place)
        with suppress(OSError, TooLarge):
            file = read_file(place.parent, place.name)
            return (
                file is not None
                and (file.mode == "link") == (entry.mode == "link")
                and content_id(file.content) == entry.oid
            )
        return False

    def _sync_directories(self) -> None:
        touched = {"", *(directory for change in self.writes for directory in parents(change.path))}
        self.sync_files(
            [
                self.root / directory
                for directory in touched
                if os.access(self.root / directory / ".", os.R_OK) and (self.root / directory).is_dir()
            ]
        )


def _draft_name(path: str) -> str:
    """Derive the name from the path, so that a draft which a crash left can be found."""
    return f"{DRAFT_PREFIX}{content_id(os.fsencode(path))[:16]}"


def _remove_empty(directories: Iterable[Path]) -> None:
    for directory in sorted(directories, reverse=True):
        # Removing the user's current directory would leave their shell nowhere.
        with suppress(OSError):
            if directory != Path.cwd():
                directory.rmdir()
