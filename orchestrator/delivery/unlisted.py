"""The user's files that no snapshot lists, such as ignored ones, where they matter to a change."""

from collections.abc import Sequence
from pathlib import Path

from lanes.files import Base, Contents, File, TooLarge, Tree, parents, read_file
from oplog import Change, Conflict, Entry, content_id


async def with_ignored(root: Path, base: Base, changes: Sequence[Change], contents: Contents) -> Tree:
    """Add to a snapshot whatever is on disk at the paths that `changes` touch, such as ignored files."""
    gone = {change.path.casefold(): change.path for change in changes if change.after is None}
    found, kept = [], []
    for path in (change.path for change in changes if change.path not in base.files):
        # Where the file system ignores case, a renamed file also answers to its new name.
        renamed = gone.get(path.casefold(), path) != path and gone[path.casefold()] in base.files
        try:
            file = None if renamed else read_file(root, path)
        except (TooLarge, PermissionError):
            file = File("file", b"\0 cannot be read, so it merges with nothing")
        kept += [file.content] if file else []
        found.append(Change(path=path, after=Entry(file.mode, content_id(file.content)) if file else None))
    await contents.keep(*kept)
    return Tree(base).apply(found)


def obstacles(root: Path, writes: Sequence[Change]) -> list[Conflict]:
    """Find what blocks the new files and is in no snapshot, such as ignored files and links."""
    gone = {change.path for change in writes if change.after is None}
    found = []
    for path in (change.path for change in writes if change.after and not change.before):
        for directory in parents(path):
            place = root / directory
            if directory not in gone and (place.is_symlink() or (place.exists() and not place.is_dir())):
                found.append(Conflict(path=path, reason=f"{directory} is not a directory"))
        if (root / path).is_dir() and not (root / path).is_symlink():
            inside = (place for place in (root / path).rglob("*") if place.is_symlink() or not place.is_dir())
            if any(str(place.relative_to(root)) not in gone for place in inside):
                found.append(Conflict(path=path, reason="a directory with other files is in its place"))
    return found
