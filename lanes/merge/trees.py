"""Merging one side's changes into a tree that may have moved on. The cost follows the changes."""

from collections.abc import Sequence
from dataclasses import dataclass

from lanes.contents import Contents
from lanes.merge.file import merge_file
from lanes.tree import File, Tree, parents
from oplog import Change, Conflict, Entry, Net

Steps = Sequence[Sequence[Change]]


@dataclass(frozen=True, slots=True)
class MergedTree:
    changes: tuple[Change, ...]
    """To the tree, for the paths that merged."""
    conflicts: tuple[Conflict, ...]


async def merge_into(ours: Tree, theirs: Sequence[Change], contents: Contents) -> MergedTree:
    changes, conflicts = list[Change](), list[Conflict]()
    combined: dict[str, tuple[Entry | None, File | None]] = {}
    for change in theirs:
        path, base = change.path, change.before
        current = ours.get(path) if ours.knows(path) else base
        if current == base:
            changes.append(change)
        elif current != change.after:
            merged = _merge_versions(path, base, current, change.after, contents)
            if isinstance(merged, File):
                combined[path] = (current, merged)
            else:
                conflicts.append(merged)
    changes += await contents.store(combined)
    conflicts += _collisions(ours.apply(changes), changes)
    clean = {change.path: change for change in changes}
    for conflict in conflicts:
        clean.pop(conflict.path, None)
    return MergedTree(tuple(clean[path] for path in sorted(clean)), tuple(conflicts))


async def merge_steps(ours: Tree, steps: Steps, contents: Contents) -> MergedTree:
    """Several sets of changes in turn, as far as the first that conflicts."""
    net, recipes = Net(), list[Change]()
    for step in steps:
        merged = await merge_into(ours, step, contents)
        if merged.conflicts or len(steps) == 1:
            return merged
        contents.learn(merged.changes)
        ours = ours.apply(merged.changes)
        net.add(merged.changes)
        recipes += (change for change in merged.changes if change.splices is not None)
    # The steps in between will not be logged, so what they made cannot be left to their edits.
    await contents.keep(*(contents.read(change.after.oid) for change in recipes if change.after))
    return MergedTree(net.changes(), ())


def _merge_versions(
    path: str, base: Entry | None, ours: Entry | None, theirs: Entry | None, contents: Contents
) -> File | Conflict:
    if ours is None or theirs is None:
        return Conflict(path=path, reason="one deleted it and the other changed it")
    if "link" in (ours.mode, theirs.mode, base and base.mode):
        return Conflict(path=path, reason="both changed this symbolic link")
    if base is None and ours.oid != theirs.oid:
        return Conflict(path=path, reason="both added it, differently")
    versions = contents.read(base.oid) if base else b"", contents.read(ours.oid), contents.read(theirs.oid)
    merged = merge_file(path, *versions)
    mode = theirs.mode if ours.mode == (base.mode if base else "file") else ours.mode
    return merged.conflicts[0] if merged.conflicts else File(mode, merged.content)


def _collisions(tree: Tree, changes: Sequence[Change]) -> list[Conflict]:
    added = (change.path for change in changes if change.after and not change.before)
    clashing = (path for path in added if tree.is_directory(path) or any(map(tree.get, parents(path))))
    return [Conflict(path=path, reason="one has a file where the other has a directory") for path in clashing]
