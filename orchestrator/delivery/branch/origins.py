"""This module follows files through the lanes' moves, since a change records only a deletion and an addition."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from posixpath import basename, join

from lanes.files import Contents, parents
from lanes.merge.renames import Renames
from oplog import Change, Entry, content_id
from orchestrator.delivery.branch.private import PrivateFiles

COMPARISONS_MAX = 10_000
_EMPTY = content_id(b"")

# An addition is paired with a deletion by the first of these keys that they share.
_KEYS: tuple[Callable[[str, Entry], object], ...] = (
    lambda path, entry: (entry.oid, *path.split("/")[-2:]),
    lambda path, entry: (entry.oid, basename(path)),
    lambda path, entry: path if entry.oid == _EMPTY else entry.oid,
    lambda path, entry: tuple(path.split("/")[-2:]),
    lambda path, entry: basename(path),
)


def trace_origins(
    steps: Sequence[Sequence[Change]], contents: Contents, private: PrivateFiles
) -> Iterator[dict[str, str]]:
    """For each step, map the paths that it changes to the paths that those files had first.

    When a private file moves, there may be no record of its deletion. It is then known by its content, or by its
    place in a directory that moved.
    """
    origins: dict[str, str] = {}
    for changes in steps:
        sources = _moves(changes, contents)
        new = {each.path: each.after for each in changes if each.after and not each.before}
        for path in new.keys() - sources.keys():
            if old := private.find(contents.read(new[path].oid), basename(path)):
                sources[path] = old
        directories = dict(pair for move in sorted(sources.items()) for pair in _moved_directories(*move))
        for path in new.keys() - sources.keys():
            for inside in filter(directories.__contains__, (*parents(path), "")):
                if private.get(old := join(directories[inside], path.removeprefix(inside).lstrip("/"))):
                    sources[path] = old
        now = {each.path: sources.get(each.path, each.path) for each in changes}
        now = {path: origins.get(source, source) for path, source in now.items()}
        origins.update(now)
        for change in changes:
            if not change.after:
                del origins[change.path]
        yield now


def _moves(changes: Sequence[Change], contents: Contents) -> dict[str, str]:
    """Map the new path of each moved file to its old one."""
    deleted = {each.path: each.before for each in changes if each.before and not each.after}
    added = {each.path: each.after for each in changes if each.after and not each.before}
    sources = {}
    for key in _KEYS if deleted and added else ():
        waiting = defaultdict[object, deque[str]](deque)
        for path, entry in deleted.items():
            waiting[key(path, entry)].append(path)
        for path, entry in list(added.items()):
            if candidates := waiting.get(key(path, entry)):
                sources[path] = candidates.popleft()
                del added[path], deleted[sources[path]]
    if 0 < len(deleted) * len(added) <= COMPARISONS_MAX:
        renames = Renames(
            lambda: [each for each in changes if each.path in deleted or each.path in added], contents
        )
        sources.update({target.path: path for path in deleted if (target := renames.target(path))})
    return sources


def _moved_directories(new: str, old: str) -> Iterator[tuple[str, str]]:
    """Yield the new and old names of each directory whose move would explain this file's."""
    while new and old and basename(new) == basename(old):
        new, old = new.rpartition("/")[0], old.rpartition("/")[0]
        yield new, old
