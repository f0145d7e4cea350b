"""Keeping a private file private. A tree records only whether a file is executable, so the rest comes from disk."""

import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from posixpath import basename

from lanes.files import Contents, SecretFiles, Tree, parents
from lanes.merge.renames import Renames
from oplog import Change, content_id

_ORDINARY = (0o644, 0o664, 0o755, 0o775, 0o777)


def modes_to_keep(root: Path, current: Tree, writes: Sequence[Change], contents: Contents) -> dict[str, int]:
    """Return the unusual modes of what `writes` remove, and give those modes to what is made from it.

    A new secret file is private too.
    """
    removed = [each.path for each in writes if each.before and not (each.after and each.after.mode != "link")]
    paths = {each for path in removed for each in _with_directories(path)}
    modes = {path: mode for path in paths if (mode := _unusual_mode(root / path))}
    private = [path for path in removed if not modes.keys().isdisjoint(_with_directories(path))]
    for source, target in _origins(current, writes, private, contents):
        for old, new in zip(_with_directories(source), _with_directories(target), strict=False):
            if (new == target or not (root / new).is_dir()) and (mode := _unusual_mode(root / old)):
                # Something made from several files is as private as the most private of them.
                modes[new] = mode & modes.get(new, mode)
    is_secret = SecretFiles().hides
    return {
        each.path: 0o600 for each in writes if not each.before and is_secret(each.path, committed=True)
    } | modes


def with_executable_bit(mode: int, *, executable: bool) -> int:
    """Keep a mode as it is, unless the file becomes executable, or stops being so."""
    if bool(mode & stat.S_IXUSR) == executable:
        return mode
    return mode | (mode & 0o444) >> 2 if executable else mode & ~0o111


def _origins(
    current: Tree, writes: Sequence[Change], removed: Sequence[str], contents: Contents
) -> Iterator[tuple[str, str]]:
    """Pair new files with the files that they were copied, renamed or compressed from."""
    added = {each.path: each.after.oid for each in writes if each.after and not each.before}
    wanted = set(added.values()) - {content_id(b"")}
    copied = (
        {entry.oid: path for path, entry in current.listing().items() if entry.oid in wanted}
        if wanted
        else {}
    )
    # A file that is moved over another brings its privacy along.
    moved = {each.before.oid: each.path for each in writes if each.before and not each.after}
    yield from (
        (moved[each.after.oid], each.path) for each in writes if each.after and each.after.oid in moved
    )
    yield from ((copied[oid], path) for path, oid in added.items() if oid in copied)
    renames, by_name = Renames(lambda: writes, contents), {basename(path): path for path in removed}
    yield from ((path, target.path) for path in removed if (target := renames.target(path)))
    for path in added:
        if source := by_name.get(basename(path)) or by_name.get(basename(path).rpartition(".")[0]):
            yield source, path


def _with_directories(path: str) -> list[str]:
    """A directory's name ends in a slash, since a change may put a file of the same name in its place."""
    return [path, *(f"{directory}/" for directory in parents(path))]


def _unusual_mode(place: Path) -> int | None:
    with suppress(OSError):
        if (mode := stat.S_IMODE(place.lstat().st_mode)) not in _ORDINARY:
            return mode
    return None
