"""Where a deleted file went, judged as git does: by equal content, or by at least half of it."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from posixpath import basename

from lanes.files.contents import Contents
from oplog import Change, content_id

SIMILARITY_MIN = 0.5
CANDIDATES_MAX = 200


class Renames:
    """Those of one side. Nothing is compared until a merge asks about a file."""

    def __init__(self, changes: Callable[[], Sequence[Change]], contents: Contents) -> None:
        self._load = changes
        self._contents = contents
        self._targets: dict[str, Change | None] = {}
        self._taken = set[str]()

    @cached_property
    def changes(self) -> dict[str, Change]:
        return {change.path: change for change in self._load()}

    def target(self, path: str) -> Change | None:
        """The addition that the deletion of `path` amounts to a rename with."""
        if path not in self._targets:
            found = self._targets[path] = self._find(self.changes[path]) if path in self.changes else None
            self._taken.update([found.path] if found else [])
        return self._targets[path]

    @cached_property
    def _added(self) -> dict[str, list[Change]]:
        """By content ID."""
        added: dict[str, list[Change]] = {}
        for change in self.changes.values():
            if change.after and not change.before:
                added.setdefault(change.after.oid, []).append(change)
        return added

    @cached_property
    def _novel(self) -> list[Change]:
        """Additions that are not simply some deleted file, moved."""
        gone = {change.before.oid for change in self.changes.values() if change.before and not change.after}
        return [change for oid, changes in self._added.items() if oid not in gone for change in changes]

    def _find(self, deletion: Change) -> Change | None:
        old = deletion.before
        if deletion.after or old is None or old.oid == content_id(b""):
            return None

        def likeliest(candidates: Sequence[Change]) -> list[Change]:
            free = (change for change in candidates if change.path not in self._taken)
            return sorted(
                free, key=lambda change: (basename(change.path) != basename(deletion.path), change.path)
            )

        if same := likeliest(self._added.get(old.oid, ())):
            return same[0]
        content, best, best_score = self._contents.read(old.oid), None, SIMILARITY_MIN
        for change in likeliest(self._novel)[:CANDIDATES_MAX]:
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
