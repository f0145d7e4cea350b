"""This module finds out which scratch files are what became of a deleted file, and so are work after all.

Delivering one file too many leaves an ignored file in the user's tree. Delivering one too few loses their data.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from posixpath import basename
from typing import NamedTuple, TypeVar

from lanes.files import SecretFiles, parents
from lanes.workspace.base.scratch_filter import is_compiled
from lanes.workspace.disk.files import FileStamp

Key = TypeVar("Key")

_PACKED = re.compile(r"(\.(tar|t[gbx]z2?|zip|7z|gz|bz2|xz|zst|lz4|lzma|br|Z|gpg|age|enc))+$")


class DeletedFile(NamedTuple):
    oid: str
    stamp: FileStamp


class ScratchFile(NamedTuple):
    stamp: FileStamp
    artifact: str | None = None
    """This is the outermost tool artifact, such as `node_modules`, that the file is or is in."""


def path_suffixes(path: str) -> Iterator[str]:
    """Yield `a/b/c`, `b/c` and `c`."""
    while path:
        yield path
        path = path.partition("/")[2]


def group_by(paths: Iterable[str], keys: Callable[[str], Iterable[Key]]) -> dict[Key, list[str]]:
    groups: dict[Key, list[str]] = {}
    for path in sorted(paths):
        for key in keys(path):
            groups.setdefault(key, []).append(path)
    return groups


def unexplained(deleted: Mapping[str, DeletedFile], work: Mapping[str, str]) -> tuple[set[str], set[str]]:
    """Pair deleted files with delivered ones, whose content IDs `work` has. Each explains one deletion.

    Return the deleted files whose content is not delivered, and those of them whose name is not either.
    """
    left, unused = set(deleted), set(work)

    def pair(old_keys: Callable[[str], Iterable[str]], new_keys: Callable[[str], Iterable[str]]) -> None:
        groups = group_by(left, old_keys)
        for path in sorted(unused, key=lambda path: (-path.count("/"), path)):
            for group in (groups.get(key, []) for key in new_keys(path)):
                while group and group[-1] not in left:
                    group.pop()
                if group:
                    left.remove(group.pop())
                    unused.remove(path)
                    break

    def with_content(oid: str, path: str) -> list[str]:
        return [f"{oid}/{suffix}" for suffix in path_suffixes(path)]

    pair(lambda path: with_content(deleted[path].oid, path), lambda path: with_content(work[path], path))
    pair(lambda path: [deleted[path].oid] if deleted[path].stamp.size else [], lambda path: [work[path]])
    without_content = set(left)
    pair(path_suffixes, path_suffixes)
    pair(lambda path: [_stem(path)], lambda path: [_stem(path)])
    return without_content, left


@dataclass
class MoveFinder:
    scratch: Mapping[str, ScratchFile]
    """The lane's commands made or changed these files."""
    command_start_ns: int
    content_id: Callable[[str], str | None]
    members: Callable[[str], Collection[str]]
    """This lists the names in a file, if it is an archive."""
    _by_content: dict[int, dict[str, list[str]]] = field(default_factory=dict, init=False)
    """Files are hashed one size at a time, and only if a deleted file had that size."""

    def by_content(self, old: DeletedFile, *, only_recent: bool) -> list[str]:
        """Find copies of `old`. A copy in an installed package counts only if it was just put there."""

        def is_plausible(path: str) -> bool:
            stamp, artifact = self.scratch[path]
            if stamp.modified_ns == old.stamp.modified_ns:
                return True
            return stamp.size > 0 and (self._is_recent(path) or not (artifact or only_recent))

        same_size = self._by_size.get(old.stamp.size, [])
        if old.stamp.size not in self._by_content:
            self._by_content[old.stamp.size] = group_by(same_size, lambda path: [self.content_id(path) or ""])
        return list(filter(is_plausible, self._by_content[old.stamp.size].get(old.oid, [])))

    def by_name(self, old: str, is_gone: Callable[[str], bool]) -> list[str]:
        """Find the files that are named after `old`, or after a directory of it that is gone."""
        name = basename(old)
        same = next(filter(None, map(self._by_suffix.get, path_suffixes(old))), [])
        extended = next(filter(None, map(self._by_shorter_name.get, path_suffixes(old))), [])
        unpacked = self._by_suffix.get(_PACKED.sub("", name), []) if _PACKED.search(name) else []
        packed = [
            *self._by_member.get(name, []),
            *self._archives.get(_stem(old), []),
            *(
                path
                for parent in filter(is_gone, parents(old))
                for path in self._archives.get(basename(parent), [])
            ),
        ]
        converted = self._recent_by_stem.get(old.removesuffix(name) + _stem(old), [])
        return [*same, *extended, *unpacked, *packed] or converted or self._recent_secrets

    @cached_property
    def _recent_secrets(self) -> list[str]:
        """No build makes a secret file, so a new one may hold what the same command deleted, under any name."""
        hides = SecretFiles().hides
        return [path for path in self._ordinary if self._is_recent(path) and hides(path, committed=True)]

    def _is_recent(self, path: str) -> bool:
        return self.scratch[path].stamp.changed_ns >= self.command_start_ns

    @cached_property
    def _ordinary(self) -> list[str]:
        return [path for path, file in self.scratch.items() if not (file.artifact or is_compiled(path))]

    @cached_property
    def _by_size(self) -> dict[int, list[str]]:
        return group_by(self.scratch, lambda path: [self.scratch[path].stamp.size])

    @cached_property
    def _by_suffix(self) -> dict[str, list[str]]:
        def suffixes(path: str) -> Iterable[str]:
            # Packages are full of common names, so the deleted file must have been in such a directory too.
            return _suffixes_through(self.scratch[path].artifact or path, path)

        return group_by(self.scratch, suffixes)

    @cached_property
    def _by_shorter_name(self) -> dict[str, list[str]]:
        """Index `out/a.sql.gz` under `out/a.sql`, `a.sql`, `out/a` and `a`."""

        def shortened(path: str) -> Iterator[str]:
            for match in re.finditer(r"(?<=[^/])[.~](?=[^/]*$)", path):
                yield from path_suffixes(path[: match.start()])

        return group_by(self._ordinary, shortened)

    @cached_property
    def _archives(self) -> dict[str, list[str]]:
        return group_by(
            filter(_PACKED.search, self._ordinary), lambda path: [_PACKED.sub("", basename(path))]
        )

    @cached_property
    def _by_member(self) -> dict[str, list[str]]:
        recent = (path for path in self._ordinary if _PACKED.search(path) and self._is_recent(path))
        return group_by(recent, lambda path: set(map(basename, self.members(path))))

    @cached_property
    def _recent_by_stem(self) -> dict[str, list[str]]:
        recent = (path for path in self._ordinary if "." in basename(path) and self._is_recent(path))
        return group_by(recent, lambda path: [path.removesuffix(basename(path)) + _stem(path)])


def _suffixes_through(ancestor: str, path: str) -> Iterator[str]:
    """Yield the suffixes of `path` that include the name of `ancestor`."""
    return (suffix + path.removeprefix(ancestor) for suffix in path_suffixes(ancestor))


def _stem(path: str) -> str:
    name = basename(path)
    return name.rpartition(".")[0] or name
