"""Finding work that merges cleanly and is still wrong: a name that is gone, or is declared twice."""

from collections.abc import Iterator

from lanes.files import Contents
from lanes.merge.edits import added_keys
from lanes.merge.names import RemovedNameChecker
from oplog import Conflict, listed
from orchestrator.merging.rungs import MergeAttempt
from orchestrator.session import Lane


class NameConflicts:
    """Judges the merges into one parent's tree, against all that has merged there before."""

    def __init__(self, parent: Lane, contents: Contents) -> None:
        self._parent = parent
        self._contents = contents
        self._names = RemovedNameChecker(contents)
        self._merges_seen = 0

    def find(self, lane: Lane, attempt: MergeAttempt) -> list[Conflict]:
        for _, merged in self._parent.child_merges[self._merges_seen :]:
            self._names.accept(merged.changes)
        self._merges_seen = len(self._parent.child_merges)
        return [*self._names.conflicts(attempt.changes, attempt.tree), *self._declared_twice(lane, attempt)]

    def _declared_twice(self, lane: Lane, attempt: MergeAttempt) -> Iterator[Conflict]:
        # A rebase mixes the lane's work with the merged work, so use the lane's trees from before any rebase.
        own = lane.merging.resolving.before if lane.merging.resolving else None
        start, tree = (own.start, own.tree) if own else (lane.merging.start, lane.tree)
        for change in attempt.changes:
            began, theirs = start.get(change.path), tree.get(change.path)
            if not (began and theirs and change.before and change.after) or began in (change.before, theirs):
                continue
            base, *versions = (
                self._contents.read(each.oid) for each in (began, change.before, theirs, change.after)
            )
            if not added_keys(base, versions[0]).isdisjoint(added_keys(base, versions[1])):
                # Most jobs never get here, and do not pay for importing the parsers.
                from lanes.merge.structure.duplicates import duplicate_declarations

                if names := duplicate_declarations(change.path, *versions):
                    yield Conflict(path=change.path, reason=f"both added a declaration of {listed(names, 5)}")
