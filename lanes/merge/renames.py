"""This module detects renames as git does: an added file shares at least half of a deleted one's content."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from posixpath import basename

from lanes.files import Contents
from oplog import Change, content_id

SIMILARITY_MIN = 0.5
CANDIDATES_MAX = 200


class Renames:
    """This class finds the renames among one side's changes. It compares nothing until asked about a file."""

    def __init__(self, changes: Callable[[], Sequence[Change]], contents: Contents) -> None:
        self._load = changes
        self._contents = contents
        self._targets: dict[str, Change | None] = {}
        self._taken = set[str]()

    @cached_property
    def changes(self) -> dict[str, Change]:
        return {change.path: change for change in self._load()}

    def target(self, path: str) -> Change | None:
        """Return the addition that `path` was renamed to, or `None` if `path` was not renamed."""
        if path not in self._targets:
            found = self._targets[path] = self._find(self.changes[path]) if path in self.changes else None
            if found:
                self._taken.add(found.path)
        return self._targets[path]

    @cached_property
    def _additions_by_oid(self) -> dict[str, list[Change]]:
        added: dict[str, list[Change]] = {}
        for change in self.changes.values():
            if change.after and not change.before:
                added.setdefault(change.after.oid, []).append(change)
        return added

    @cached_property
    def _new_content(self) -> list[Change]:
        """Return the additions that are not exact copies of a deleted file."""
        deleted = {each.before.oid for each in self.changes.values() if each.before and not each.after}
        return [each for oid, added in self._additions_by_oid.items() if oid not in deleted for each in added]

    def _find(self, deletion: Change) -> Change | None:
        old = deletion.before
        if deletion.after or old is None or old.oid == content_id(b""):
            return None

        def ranked(candidates: Sequence[Change]) -> list[Change]:
            unused = (change for change in candidates if change.path not in self._taken)
            name = basename(deletion.path)
            return sorted(unused, key=lambda change: (basename(change.path) != name, change.path))

        if same := ranked(self._additions_by_oid.get(old.oid, ())):
            return same[0]
        content, best, best_score = self._contents.read(old.oid), None, SIMILARITY_MIN
        for change in ranked(self._new_content)[:CANDIDATES_MAX]:
            assert change.after
            score = _similarity(content, self._contents.read(change.after.oid))
            if score > best_score or (best is None and score == best_score):
                best, best_score = change, score
        return best


def _similarity(old: bytes, new: bytes) -> float:
    size = max(len(old), len(new))
    if min(len(old), len(new)) < size * SIMILARITY_MIN:
        return 0
    shared = Counter(old.splitlines(keepends=True)) & Counter(new.splitlines(keepends=True))
    return sum(len(line) * count for line, count in shared.items()) / size
