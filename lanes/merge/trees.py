"""Git's merge of one side's changes into a tree that may have moved on. The cost follows the changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from lanes.files.contents import Contents
from lanes.files.tree import File, Tree, is_binary, parents
from lanes.merge.lines import between_markers, merge_lines
from lanes.merge.renames import Renames
from oplog import Change, Conflict, Entry, Mode, Net

Steps = Sequence[Sequence[Change]]


@dataclass(frozen=True, slots=True)
class FileConflict:
    """A path that git's merge leaves open, with all that is needed to settle it. `None` means absent."""

    path: str
    reason: str
    base: File | None
    ours: File | None
    theirs: File | None
    their_path: str
    """What their side calls the file, which ours may have renamed."""
    displaces: tuple[str, ...] = ()
    """Our files that would have to go for theirs to stand."""

    @property
    def conflict(self) -> Conflict:
        return Conflict(path=self.path, reason=self.reason)

    @property
    def is_text(self) -> bool:
        files = (file for file in (self.base, self.ours, self.theirs) if file)
        return not self.displaces and not any(
            file.mode == "link" or is_binary(file.content) for file in files
        )

    @property
    def mode(self) -> Mode:
        return _mode(*(file.mode if file else None for file in (self.base, self.ours, self.theirs)))

    def versions(self) -> tuple[bytes, bytes, bytes]:
        base, ours, theirs = (file.content if file else b"" for file in (self.base, self.ours, self.theirs))
        return base, ours, theirs

    def marked(self) -> File:
        """Both sides in one text file, between conflict markers."""
        merged = merge_lines(self.path, *self.versions()) if self.ours and self.theirs else None
        if merged and merged.conflicts:
            return File(self.mode, merged.content)
        return File(self.mode, between_markers(*(file and file.content for file in (self.ours, self.theirs))))


@dataclass(frozen=True, slots=True)
class MergedTree:
    changes: tuple[Change, ...]
    """To our tree, for the paths that merged."""
    clashes: tuple[FileConflict, ...] = ()

    @property
    def conflicts(self) -> tuple[Conflict, ...]:
        return tuple(clash.conflict for clash in self.clashes)


async def merge_into(
    ours: Tree, theirs: Sequence[Change], contents: Contents, *, since: Tree | None = None
) -> MergedTree:
    """`since` is the tree that both sides began from. With it, renames are followed."""
    if since:
        # A path that our tree has never known is an ignored file, and so unchanged, unless they began with it.
        ours = ours.apply(
            Change(path=each.path) for each in theirs if since.knows(each.path) and not ours.knows(each.path)
        )
    merge = _Merge(
        ours,
        contents,
        Renames(lambda: ours.changes_since(since) if since else (), contents),
        Renames(lambda: theirs if since else (), contents),
    )
    # Deletions first: one that turns out to be a rename also deals with its addition.
    for change in sorted(theirs, key=lambda change: change.after is not None):
        merge.take(change)
    changes = {change.path: change for change in (*merge.kept, *await contents.store(merge.made))}
    tree = ours.apply(changes.values())
    clashes = [*merge.clashes, *_collisions(tree, list(changes.values()), contents)]
    clashes += merge.strays(since, theirs, tree) if since else ()
    for clash in clashes:
        changes.pop(clash.path, None)
    return MergedTree(
        tuple(changes[path] for path in sorted(changes)), tuple(sorted(clashes, key=lambda clash: clash.path))
    )


async def merge_steps(
    ours: Tree, steps: Steps, contents: Contents, *, since: Tree | None = None
) -> MergedTree:
    """Several sets of changes in turn, as far as the first that conflicts."""
    net, recipes = Net(), list[Change]()
    for step in steps:
        merged = await merge_into(ours, step, contents, since=since)
        if merged.clashes or len(steps) == 1:
            return merged
        contents.learn(merged.changes)
        ours, since = ours.apply(merged.changes), since and since.apply(step)
        net.add(merged.changes)
        recipes += (change for change in merged.changes if change.splices is not None)
    # The steps in between will not be logged, so what they made cannot be left to their edits.
    await contents.keep(*(contents.read(change.after.oid) for change in recipes if change.after))
    return MergedTree(net.changes())


@dataclass
class _Merge:
    ours: Tree
    contents: Contents
    our_renames: Renames
    their_renames: Renames
    kept: list[Change] = field(default_factory=list)
    made: dict[str, tuple[Entry | None, File | None]] = field(default_factory=dict)
    clashes: list[FileConflict] = field(default_factory=list)
    dealt_with: set[str] = field(default_factory=set)

    def take(self, change: Change) -> None:
        path, base = change.path, change.before
        current = self.ours.get(path) if self.ours.knows(path) else base
        if path in self.dealt_with:
            return
        if current == base:
            self.kept.append(change)
            return
        our_move = self.our_renames.target(path) if current is None else None
        their_move = self.their_renames.target(path) if change.after is None else None
        if their_move:
            self.dealt_with.add(their_move.path)
        if our_move and their_move and our_move.path != their_move.path:
            reason = f"one renamed {path} to this and the other to {our_move.path}"
            self._clash(their_move.path, reason, base, None, their_move.after, displaces=(our_move.path,))
        elif our_move:
            self._combine(
                our_move.path, base, our_move.after, (their_move or change).after, (their_move or change).path
            )
        elif their_move and self.ours.get(their_move.path) is None:
            self.made[path] = (current, None)
            self._combine(their_move.path, base, current, their_move.after, their_move.path)
        else:
            self.dealt_with.discard(their_move.path if their_move else "")
            self._combine(path, base, current, change.after, path)

    def strays(self, since: Tree, theirs: Sequence[Change], merged: Tree) -> Iterator[FileConflict]:
        """Files that one side added to a directory that the other moved away."""
        their_tree = since.apply(theirs) if any(change.after is None for change in theirs) else since
        directories = {
            change.path.rpartition("/")[0] for change in theirs if not (change.before and change.after)
        }
        for directory in sorted(filter(since.is_directory, directories - {""})):
            we_moved = not self.ours.is_directory(directory)
            if not merged.is_directory(directory) or not (we_moved or not their_tree.is_directory(directory)):
                continue
            mover, adder = (self.our_renames, self.their_renames)[:: 1 if we_moved else -1]
            inside = (path for path in mover.changes if path.startswith(f"{directory}/"))
            if move := next(filter(None, map(mover.target, inside)), None):
                reason = f"one added it and the other moved its directory, as to {move.path}"
                for path in adder.changes:
                    if path.startswith(f"{directory}/") and (entry := merged.get(path)):
                        file = self.contents.file(entry)
                        yield FileConflict(
                            path, reason, None, None if we_moved else file, file if we_moved else None, path
                        )

    def _combine(
        self, path: str, base: Entry | None, ours: Entry | None, theirs: Entry | None, their_path: str
    ) -> None:
        if ours is None or theirs is None:
            if ours != theirs:
                self._clash(path, "one deleted it and the other changed it", base, ours, theirs, their_path)
            return
        if ours == theirs or base in (ours, theirs):
            self.made[path] = (self.ours.get(path), self.contents.file(theirs if ours == base else ours))
        elif "link" in (ours.mode, theirs.mode, base and base.mode):
            self._clash(path, "both changed this symbolic link", base, ours, theirs, their_path)
        elif base is None and ours.oid != theirs.oid:
            self._clash(path, "both added it, differently", base, ours, theirs, their_path)
        else:
            merged = merge_lines(
                path, *(self.contents.read(entry.oid) if entry else b"" for entry in (base, ours, theirs))
            )
            if merged.conflicts:
                self._clash(path, merged.conflicts[0].reason, base, ours, theirs, their_path)
            else:
                self.made[path] = (
                    self.ours.get(path),
                    File(_mode(base and base.mode, ours.mode, theirs.mode), merged.content),
                )

    def _clash(
        self,
        path: str,
        reason: str,
        base: Entry | None,
        ours: Entry | None,
        theirs: Entry | None,
        their_path: str = "",
        displaces: tuple[str, ...] = (),
    ) -> None:
        old, our, their = (self.contents.file(entry) if entry else None for entry in (base, ours, theirs))
        self.clashes.append(FileConflict(path, reason, old, our, their, their_path or path, displaces))


def _mode(base: Mode | None, ours: Mode | None, theirs: Mode | None) -> Mode:
    """Whoever changed it wins. Of two new files, the executable one does."""
    return (theirs if ours == (base or "file") else ours) or ours or theirs or "file"


def _collisions(tree: Tree, changes: Sequence[Change], contents: Contents) -> Iterator[FileConflict]:
    for change in changes:
        if change.after and not change.before:
            in_the_way = [directory for directory in parents(change.path) if tree.get(directory)]
            if tree.is_directory(change.path):
                in_the_way += (path for path in tree.listing() if path.startswith(f"{change.path}/"))
            if in_the_way:
                contents.learn([change])
                reason = "one has a file where the other has a directory"
                yield FileConflict(
                    change.path,
                    reason,
                    None,
                    None,
                    contents.file(change.after),
                    change.path,
                    tuple(in_the_way),
                )
