"""A renamed directory carries the user's ignored files and submodules along. This module follows them.

They must not become work at their new paths, where git's rules may no longer ignore them. They stay where
they are in the user's tree, and the user is told.
"""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from posixpath import basename, dirname

from lanes.files import parents
from lanes.workspace.base.scratch_filter import CACHE_MARKERS, is_compiled, is_tool_artifact
from lanes.workspace.disk.files import FileStamp
from lanes.workspace.lane.layer import WritableLayer
from lanes.workspace.lane.moves import group_by, path_suffixes

_SAMPLES_MAX = 20
_BUILD_DIRECTORIES = ("build", "_build", "dist", "target", "obj", ".deps", ".libs", ".cache", ".next")


class CarriedFiles:
    def __init__(
        self,
        layer: WritableLayer,
        deleted: Collection[str],
        new: Mapping[str, FileStamp],
        others: Collection[str],
    ) -> None:
        """Follow one command's renames. `others` are the lane's scratch and the files that it added earlier."""
        self._layer, self._extras, self._new, self._others = layer, layer.shared.extras, new, others
        self._deleted_under = group_by(deleted, parents)
        self._targets: dict[str, str | None] = {}
        self.moved = dict(self._find_moves()) if new or (others and self._deleted_under) else {}
        """This maps each of the user's paths that this command moved to where it is now."""
        self.places = {old: new for old, new in (layer.history.carried | self.moved).items() if old != new}
        self._origins = {new: old for old, new in self.places.items()}

    def origin_of(self, path: str) -> str | None:
        """Return the user's ignored or unversioned path that `path` has come with, if any."""
        for place in (path, *parents(path)) if self._origins else ():
            if old := self._origins.get(place):
                is_users = old + path.removeprefix(place) in self._extras.files
                return old if is_users or old not in self._extras.ignored else None
        return None

    def stranded(self) -> Iterator[tuple[str, str]]:
        """Yield each of the user's paths that will stay behind and be missed, with a reason."""
        for old, new in self.moved.items():
            if old == new:
                continue
            if old not in self._extras.ignored:
                what = "over the size limit" if old in self._extras.files else "a repository of its own"
                yield old, f"It is {what}, so it is not moved to {new}. Move it yourself."
            elif not self._can_be_rebuilt(old):
                yield old, f"Git ignores it, so it is not moved to {new}. Move it yourself."
        for old in self._extras.hidden_secrets if self._deleted_under else ():
            directory, target = next(self._renames_of(dirname(old)), ("", ""))
            if not target or self._layer.holder_of(directory) or self._layer.tree.is_directory(target):
                continue
            if self.moved.keys().isdisjoint(parents(old)) and not self._can_be_rebuilt(old):
                new = target + old.removeprefix(directory)
                yield old, f"It is hidden from lanes, so it is not moved to {new}. Move it yourself."

    def _find_moves(self) -> Iterator[tuple[str, str]]:
        extras, holder_of = self._extras, self._layer.holder_of
        for old in {*extras.unversioned, *extras.repositories, *extras.ignored}:
            place = self._layer.history.carried.get(old, old)
            is_directory = old in extras.directories
            if not is_directory and place.partition("/")[0] not in self._deleted_under:
                continue
            renames = self._renames_of(place if is_directory else dirname(place))
            candidates = [
                os.path.join(target, place[len(source) + 1 :]).rstrip("/") for source, target in renames
            ]
            if is_directory and old in extras.ignored:
                candidates += self._found_by_sample(old)
            new = next((path for path in candidates if path and holder_of(path)), None)
            # The command may have made a directory again, so we ask whether one of its old files is there.
            if new and not holder_of(place + extras.ignored.get(old, old).removeprefix(old)):
                yield old, new

    def _renames_of(self, directory: str) -> Iterator[tuple[str, str]]:
        """Yield the old and new paths of `directory` and its parents, as far as their files were moved."""
        for source in filter(self._deleted_under.__contains__, (directory, *parents(directory))):
            if source not in self._targets:
                self._targets[source] = self._target_of(source)
            if (target := self._targets[source]) is not None:
                yield source, target

    def _target_of(self, source: str) -> str | None:
        """Find the directory that has at least half of the files that `source` lost."""
        samples = [path.removeprefix(f"{source}/") for path in self._deleted_under[source][:_SAMPLES_MAX]]
        # Copies in scratch, such as a build makes, count only if there is no other candidate.
        for index in (self._work_by_suffix, self._scratch_by_suffix):
            votes = Counter(path[: -len(name) - 1] for name in samples for path in index.get(name, ()))
            for target, count in votes.most_common(1):
                if count * 2 >= len(samples):
                    return target
        return None

    def _found_by_sample(self, old: str) -> Iterator[str]:
        """Find an ignored directory that was renamed by itself. A move keeps a file's size and time."""
        name = self._extras.ignored[old].removeprefix(f"{old}/")
        for path in self._work_by_suffix.get(name, ()):
            original, stamp = FileStamp.of((self._extras.root / old / name).lstat()), self._new.get(path)
            if stamp and (stamp.size, stamp.modified_ns) == (original.size, original.modified_ns):
                yield path[: -len(name) - 1]

    def _can_be_rebuilt(self, path: str) -> bool:
        is_cache = any(f"{path}/{marker}" in self._extras.files for marker in CACHE_MARKERS)
        is_built = is_compiled(path) or (
            basename(path) in _BUILD_DIRECTORIES and path in self._extras.directories
        )
        return is_cache or is_built or any(map(is_tool_artifact, path.split("/")))

    @cached_property
    def _work_by_suffix(self) -> dict[str, list[str]]:
        return group_by([*self._new, *filter(self._layer.tree.get, self._others)], path_suffixes)

    @cached_property
    def _scratch_by_suffix(self) -> dict[str, list[str]]:
        return group_by(self._others, path_suffixes)
