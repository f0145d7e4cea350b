"""Reading and writing the user's files on disk."""

import os
import stat
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from lanes.files import Base, Contents, File, TooLarge, Tree, parents, read_file
from oplog import Change, Conflict, Entry, content_id, writing_to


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


def write_all(
    root: Path,
    writes: Sequence[Change],
    files: Sequence[File | None],
    sync_files: Callable[[Collection[Path]], None],
) -> list[Conflict]:
    """Write a draft of every file before replacing any, so that a full disk or a late edit changes nothing."""
    drafts = {change.path: _draft_path(root, change.path) for change in writes if change.after}
    try:
        with writing_to(root):
            for change, file in zip(writes, files, strict=True):
                if file:
                    _draft(drafts[change.path], root / change.path, file)
            sync_files([draft for draft in drafts.values() if not draft.is_symlink()])
            if late := [change.path for change in writes if _edited_since(root, change)]:
                return [
                    Conflict(path=path, reason="it changed while the result was being written")
                    for path in late
                ]
            _swap_in(root, writes, drafts)
            touched = {"", *(directory for change in writes for directory in parents(change.path))}
            sync_files([root / directory for directory in touched if (root / directory).is_dir()])
            return []
    finally:
        remove_drafts(root, writes)


def remove_drafts(root: Path, writes: Sequence[Change]) -> None:
    """Remove drafts from every directory above each path, since a draft goes in the deepest one that existed."""
    for change in writes:
        name = _draft_name(change.path)
        for directory in (*parents(change.path), ""):
            with suppress(OSError):
                os.unlink(os.path.join(root, directory, name))


def _swap_in(root: Path, writes: Sequence[Change], drafts: dict[str, Path]) -> None:
    for change in writes:
        if change.after is None:
            (root / change.path).unlink()
    for path, draft in drafts.items():
        place = root / path
        if place.is_dir() and not place.is_symlink():
            for empty in (*sorted(place.rglob("*"), reverse=True), place):
                empty.rmdir()
        place.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(place)
    emptied = {directory for change in writes if change.after is None for directory in parents(change.path)}
    for directory in sorted(emptied, reverse=True):
        if root / directory != Path.cwd():
            with suppress(OSError):
                (root / directory).rmdir()


def _draft_path(root: Path, path: str) -> Path:
    """Put the draft as near to its target as possible, so that the rename is atomic."""
    usable = (
        name for name in parents(path) if (root / name).is_dir() and (root / name).resolve() == root / name
    )
    return root / next(usable, "") / _draft_name(path)


def _draft_name(path: str) -> str:
    """Derive the name from the path, so that a draft which a crash left can be found."""
    return f".pi-draft-{content_id(os.fsencode(path))[:16]}"


def _draft(draft: Path, place: Path, file: File) -> None:
    draft.unlink(missing_ok=True)
    if file.mode == "link":
        draft.symlink_to(os.fsdecode(file.content))
        return
    with open(
        os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if file.mode == "exec" else 0o666), "wb"
    ) as out:
        if place.is_file() and not place.is_symlink():
            old = place.stat()
            with suppress(PermissionError):
                os.fchown(out.fileno(), old.st_uid, old.st_gid)
            os.fchmod(out.fileno(), _permissions(stat.S_IMODE(old.st_mode), executable=file.mode == "exec"))
        out.write(file.content)


def _permissions(old: int, *, executable: bool) -> int:
    """Keep the old permissions. If the file becomes executable, whoever may read it may also run it."""
    if bool(old & stat.S_IXUSR) == executable:
        return old
    return old | (old & 0o444) >> 2 if executable else old & ~0o111


def _edited_since(root: Path, change: Change) -> bool:
    file = read_file(root, change.path)
    if change.before is None:
        # The exact name is compared: where case is ignored, a file being renamed answers to its new name too.
        return file is not None and (root / change.path).name in os.listdir((root / change.path).parent)
    return file is None or content_id(file.content) != change.before.oid
