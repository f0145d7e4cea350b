"""One goal, from its snapshot to its delivery."""

from collections.abc import Callable
from dataclasses import dataclass, field

from lanes.files import Base, Contents, Tree
from oplog import Change, NetChanges, Settings, ops
from orchestrator.plan import is_configuration, scripts_of
from orchestrator.session.lane import Lane


@dataclass(eq=False)
class Job:
    started: ops.Started
    base: Base
    settings: Settings
    planned_check: str | None = None
    lanes: dict[str, Lane] = field(default_factory=dict)
    work: NetChanges = field(default_factory=NetChanges)
    contributions: list[tuple[Lane, tuple[Change, ...]]] = field(default_factory=list)
    """These are the changes to the parent's tree, in order, each with the lane that made them."""
    failed_checks: int = 0
    """The combined tree has failed the check this many times in a row."""
    repair_edits: dict[str, str] = field(default_factory=dict)
    """This maps each path that was changed in answer to a failed check to the lane that changed it."""
    delivered: NetChanges = field(default_factory=NetChanges)
    applies: list[ops.Applying] = field(default_factory=list)
    """These writes to the user's files have not been undone."""
    undone: bool = False
    final_tree: str | None = None
    """This is the ID of the result as merged with the user's files, once that has been checked or applied."""
    dropped: dict[tuple[str, str], str] = field(default_factory=dict)
    """Commands changed these paths in ways that cannot be delivered. This maps each path and lane to the reason."""
    problem: str | None = None
    """If the result could not be delivered, this says why."""
    paused: ops.Paused | None = None
    finished: ops.Finished | None = None

    @property
    def check(self) -> str | None:
        """A plan can propose a check, but cannot replace the user's."""
        return self.settings.check or self.planned_check

    @property
    def has_prompt(self) -> bool:
        """False if the job began from a written plan, so that the parent was told nothing."""
        return self.started.prompt is not None

    @property
    def applies_itself(self) -> bool:
        return self.settings.apply and not self.settings.dry_run and self.settings.mode != "read-only"

    @property
    def is_outstanding(self) -> bool:
        """True if the job has work that the user has neither applied nor undone."""
        open_lanes = not self.applies and not all(lane.succeeded for lane in self.lanes.values())
        return not (self.undone and not self.problem) and (open_lanes or bool(self.undelivered()))

    def check_files(self, contents: Contents) -> Callable[[str], bool]:
        """Return a test for the files that define the job's checks. If it has no check, there are none."""
        checks = {self.check, *(lane.spec.check for lane in self.lanes.values())}
        if not any(checks):
            return lambda path: False
        scripts = scripts_of(filter(None, {*checks, self.settings.setup}), Tree(self.base), contents)
        return lambda path: path in scripts or is_configuration(path)

    def delivered_tree(self) -> Tree:
        return Tree(self.base).apply(self.delivered.changes())

    def undelivered(self) -> tuple[Change, ...]:
        """Return the changes that the parent's tree holds and the user's files do not."""
        taken_back = (change.reversed() for change in self.delivered.changes())
        return NetChanges([*taken_back, *self.work.changes()]).changes()

    def note_changes(self, lane: Lane, op: ops.Performed | ops.Ran) -> None:
        # A lane that changes such a path again, say with `write`, has made up for the dropped change.
        for change in op.changes if self.dropped else ():
            self.dropped.pop((change.path, lane.id), None)
        self.dropped.update(((path, lane.id), reason) for path, reason in (op.dropped or {}).items())

    def note_applied(self, applied: ops.Applying) -> None:
        if applied.reverts:
            for earlier in [each for each in reversed(self.applies) if each.id in applied.reverts]:
                self.applies.remove(earlier)
                self.delivered.add(change.reversed() for change in earlier.changes)
                self.undone = True
            return
        self.delivered.add(applied.changes)
        self.applies = [*self.applies, applied] if self.delivered.paths() else []
        self.undone, self.problem = applied.undo, None
