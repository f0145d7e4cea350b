"""This module merges one side's changes into a newer tree, as git does. Its cost grows with the changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from lanes.files import Contents, File, Tree, is_binary, parents
from lanes.merge.lines import between_markers, merge_lines
from lanes.merge.renames import Renames
from oplog import Change, Conflict, Entry, Mode, NetChanges

Steps = Sequence[Sequence[Change]]
_BaseOursTheirs = tuple[Entry | None, Entry | None, Entry | None]


@dataclass(frozen=True, slots=True)
class FileConflict:
    """This record holds all that is needed to resolve one conflicted path. `None` means no file."""

    path: str
    reason: str
    base: File | None
    ours: File | None
    theirs: File | None
    their_path: str
    """Their side has the file at this path, which differs from `path` if ours renamed it."""
    displaces: tuple[str, ...] = ()
    """These files of ours would have to be deleted to make room for their file."""

    @property
    def conflict(self) -> Conflict:
        return Conflict(path=self.path, reason=self.reason)

    @property
    def is_text(self) -> bool:
        files = filter(None, (self.base, self.ours, self.theirs))
        return not (self.displaces or any(file.mode == "link" or is_binary(file.content) for file in files))

    @property
    def mode(self) -> Mode:
        return _merged_mode(*(file.mode if file else None for file in (self.base, self.ours, self.theirs)))

    def versions(self) -> tuple[bytes, bytes, bytes]:
        base, ours, theirs = (file.content if file else b"" for file in (self.base, self.ours, self.theirs))
        return base, ours, theirs

    def marked(self) -> File:
        """Return one text file that holds both sides between conflict markers."""
        merged = merge_lines(self.path, *self.versions()) if self.ours and self.theirs else None
        if merged and merged.conflicts:
            return File(self.mode, merged.content)
        return File(self.mode, between_markers(*(file and file.content for file in (self.ours, self.theirs))))


@dataclass(frozen=True, slots=True)
class MergedTree:
    changes: tuple[Change, ...]
    """These changes apply to our tree, and cover the paths that merged cleanly."""
    file_conflicts: tuple[FileConflict, ...] = ()

    @property
    def conflicts(self) -> tuple[Conflict, ...]:
        return tuple(each.conflict for each in self.file_conflicts)


async def merge_into(
    ours: Tree, theirs: Sequence[Change], contents: Contents, *, since: Tree | None = None
) -> MergedTree:
    """Merge their changes into our tree. Given `since`, where both sides began, follow renames too."""
    if since:
        # A path unknown to our tree is taken for an unchanged ignored file, so mark those in `since` deleted.
        ours = ours.apply(
            Change(path=each.path) for each in theirs if since.knows(each.path) and not ours.knows(each.path)
        )
    our_renames = Renames(lambda: ours.changes_since(since) if since else (), contents)
    their_renames = Renames(lambda: theirs if since else (), contents)
    merge = _TreeMerge(ours, contents, our_renames, their_renames)
    # Deletions go first, because one that turns out to be a rename also handles the matching addition.
    for change in sorted(theirs, key=lambda change: change.after is not None):
        merge.merge_change(change)
    changes = {change.path: change for change in (*merge.taken_as_is, *await contents.store(merge.to_store))}
    tree = ours.apply(changes.values())
    conflicts = [*merge.conflicts, *_directory_conflicts(tree, list(changes.values()), contents)]
    if since:
        conflicts += merge.moved_directory_conflicts(since, theirs, tree)
    for conflict in conflicts:
        changes.pop(conflict.path, None)
    conflicts.sort(key=lambda conflict: conflict.path)
    return MergedTree(tuple(changes[path] for path in sorted(changes)), tuple(conflicts))


async def merge_steps(
    ours: Tree, steps: Steps, contents: Contents, *, since: Tree | None = None
) -> MergedTree:
    """Merge several sets of changes in turn, and stop at the first set that conflicts."""
    net, edited = NetChanges(), list[Change]()
    for step in steps:
        merged = await merge_into(ours, step, contents, since=since)
        if merged.file_conflicts or len(steps) == 1:
            return merged
        contents.learn(merged.changes)
        ours, since = ours.apply(merged.changes), since and since.apply(step)
        net.add(merged.changes)
        edited += (change for change in merged.changes if change.splices is not None)
    # The intermediate steps are not logged, so their results cannot be rebuilt from edits. Store them whole.
    await contents.keep(*(contents.read(change.after.oid) for change in edited if change.after))
    return MergedTree(net.changes())


@dataclass
class _TreeMerge:
    ours: Tree
    contents: Contents
    our_renames: Renames
    their_renames: Renames
    taken_as_is: list[Change] = field(default_factory=list)
    to_store: dict[str, tuple[Entry | None, File | None]] = field(default_factory=dict)
    conflicts: list[FileConflict] = field(default_factory=list)
    handled: set[str] = field(default_factory=set)

    def merge_change(self, change: Change) -> None:
        path, base = change.path, change.before
        current = self.ours.get(path) if self.ours.knows(path) else base
        if path in self.handled:
            return
        if current == base:
            self.taken_as_is.append(change)
            return
        our_rename = self.our_renames.target(path) if current is None else None
        their_rename = self.their_renames.target(path) if change.after is None else None
        if their_rename:
            self.handled.add(their_rename.path)
        if our_rename and their_rename and our_rename.path != their_rename.path:
            reason = f"one renamed {path} to this and the other to {our_rename.path}"
            path, entries = their_rename.path, (base, None, their_rename.after)
            self._add_conflict(path, reason, entries, path, displaces=(our_rename.path,))
        elif our_rename:
            theirs = their_rename or change
            self._merge_versions(our_rename.path, (base, our_rename.after, theirs.after), theirs.path)
        elif their_rename and self.ours.get(their_rename.path) is None:
            self.to_store[path] = (current, None)
            self._merge_versions(their_rename.path, (base, current, their_rename.after), their_rename.path)
        else:
            if their_rename:
                self.handled.discard(their_rename.path)
            self._merge_versions(path, (base, current, change.after), path)

    def moved_directory_conflicts(
        self, since: Tree, theirs: Sequence[Change], merged: Tree
    ) -> Iterator[FileConflict]:
        """Yield a conflict for each file that one side added to a directory that the other renamed."""
        their_tree = since.apply(theirs) if any(change.after is None for change in theirs) else since
        directories = {each.path.rpartition("/")[0] for each in theirs if not (each.before and each.after)}
        for directory in sorted(filter(since.is_directory, directories - {""})):
            we_moved = not self.ours.is_directory(directory)
            if not merged.is_directory(directory) or (not we_moved and their_tree.is_directory(directory)):
                continue
            mover = self.our_renames if we_moved else self.their_renames
            adder = self.their_renames if we_moved else self.our_renames
            inside = (path for path in mover.changes if path.startswith(f"{directory}/"))
            if move := next(filter(None, map(mover.target, inside)), None):
                reason = f"one added it and the other moved its directory, as to {move.path}"
                for path in adder.changes:
                    if path.startswith(f"{directory}/") and (entry := merged.get(path)):
                        file = self.contents.file(entry)
                        our_file, their_file = (None, file) if we_moved else (file, None)
                        yield FileConflict(path, reason, None, our_file, their_file, path)

    def _merge_versions(self, path: str, entries: _BaseOursTheirs, their_path: str) -> None:
        base, ours, theirs = entries
        if ours is None or theirs is None:
            if ours != theirs:
                self._add_conflict(path, "one deleted it and the other changed it", entries, their_path)
            return
        if ours == theirs or base in (ours, theirs):
            self.to_store[path] = (self.ours.get(path), self.contents.file(theirs if ours == base else ours))
        elif "link" in (ours.mode, theirs.mode, base and base.mode):
            self._add_conflict(path, "both changed this symbolic link", entries, their_path)
        elif base is None and ours.oid != theirs.oid:
            self._add_conflict(path, "both added it, differently", entries, their_path)
        else:
            merged = merge_lines(path, *(self.contents.read(each.oid) if each else b"" for each in entries))
            if merged.conflicts:
                self._add_conflict(path, merged.conflicts[0].reason, entries, their_path)
            else:
                mode = _merged_mode(base and base.mode, ours.mode, theirs.mode)
                self.to_store[path] = (self.ours.get(path), File(mode, merged.content))

    def _add_conflict(
        self, path: str, reason: str, entries: _BaseOursTheirs, their_path: str, displaces: Sequence[str] = ()
    ) -> None:
        base, ours, theirs = (self.contents.file(entry) if entry else None for entry in entries)
        self.conflicts.append(FileConflict(path, reason, base, ours, theirs, their_path, tuple(displaces)))


def _merged_mode(base: Mode | None, ours: Mode | None, theirs: Mode | None) -> Mode:
    """Return the mode of the side that changed it. If both added the file, the executable mode wins."""
    return (theirs if ours == (base or "file") else ours) or ours or theirs or "file"


def _directory_conflicts(tree: Tree, changes: list[Change], contents: Contents) -> Iterator[FileConflict]:
    for change in changes:
        if change.after and not change.before:
            in_the_way = [directory for directory in parents(change.path) if tree.get(directory)]
            if tree.is_directory(change.path):
                in_the_way += (path for path in tree.listing() if path.startswith(f"{change.path}/"))
            if in_the_way:
                contents.learn([change])
                reason = "one has a file where the other has a directory"
                theirs = contents.file(change.after)
                yield FileConflict(change.path, reason, None, None, theirs, change.path, tuple(in_the_way))
