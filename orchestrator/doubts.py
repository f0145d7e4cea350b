"""What merges cleanly and is still wrong."""

from collections.abc import Iterator

from lanes.files.contents import Contents
from lanes.merge.edits import added_keys
from lanes.merge.names import RemovedNameChecker
from oplog import Conflict
from oplog.words import listed
from orchestrator.ladder import Climb
from orchestrator.state import Lane


class Doubts:
    """About what lanes would do to one host's tree, given all that has landed there."""

    def __init__(self, host: Lane, contents: Contents) -> None:
        self._host = host
        self._contents = contents
        self._names = RemovedNameChecker(contents)
        self._accepted = 0

    def about(self, lane: Lane, reached: Climb) -> list[Conflict]:
        for _, merged in self._host.merges[self._accepted :]:
            self._names.accept(merged.changes)
        self._accepted = len(self._host.merges)
        stale = self._names.conflicts(reached.changes, self._host.tree.apply(reached.changes))
        return [*stale, *self._doubles(lane, reached)]

    def _doubles(self, lane: Lane, reached: Climb) -> Iterator[Conflict]:
        # Judged against the lane's own side, which a move onto the fold has since merged with ours.
        own = lane.resolving.before if lane.resolving else lane
        for change in reached.changes:
            began, theirs = own.start.get(change.path), own.tree.get(change.path)
            if not (began and theirs and change.before and change.after) or began in (change.before, theirs):
                continue
            base, *versions = (
                self._contents.read(each.oid) for each in (began, change.before, theirs, change.after)
            )
            if not added_keys(base, versions[0]).isdisjoint(added_keys(base, versions[1])):
                from lanes.merge.structure.duplicates import duplicate_declarations

                if names := duplicate_declarations(change.path, *versions):
                    yield Conflict(path=change.path, reason=f"both added a declaration of {listed(names, 5)}")
