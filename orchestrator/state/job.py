"""One goal, from its snapshot to its delivery."""

from dataclasses import dataclass, field

from lanes.files.tree import Base
from oplog import Change, Net, Settings, ops
from orchestrator.state.lane import Lane


@dataclass(eq=False)
class Job:
    started: ops.Started
    base: Base
    settings: Settings
    planned_check: str | None = None
    lanes: dict[str, Lane] = field(default_factory=dict)
    work: Net = field(default_factory=Net)
    landings: list[tuple[Lane, tuple[Change, ...]]] = field(default_factory=list)
    """Who changed the parent's tree, in order."""
    failed_checks: int = 0
    """Of the combined tree, since one last passed."""
    repair_edits: dict[str, str] = field(default_factory=dict)
    """Each path that was changed in answer to a failed check, and the name of the lane that did it."""

    delivered: Net = field(default_factory=Net)
    applies: list[ops.Applying] = field(default_factory=list)
    """The writes to the user's files that stand."""
    undone: bool = False
    problem: str | None = None
    """Why its result could not be delivered."""
    paused: ops.Paused | None = None
    finished: ops.Finished | None = None

    @property
    def check(self) -> str | None:
        """A plan cannot replace the user's check."""
        return (
            (self.settings.check or self.planned_check) if self.started.job not in ("audit", "chat") else None
        )

    @property
    def has_planner(self) -> bool:
        """Whether the parent has a model, or only carries out what is given."""
        return self.started.prompt is not None

    @property
    def applies_itself(self) -> bool:
        return self.settings.apply and self.settings.mode != "read-only"

    @property
    def is_live(self) -> bool:
        """Whether each tool's changes go to the user's files at once."""
        return self.started.job == "chat"

    @property
    def needs_model(self) -> bool:
        plan = self.started.plan
        return not self.started.steps and (plan is None or not all(spec.run for spec in plan.lanes))

    @property
    def is_outstanding(self) -> bool:
        """It has work that the user has neither taken nor turned down."""
        open_lanes = not self.applies and not all(lane.succeeded for lane in self.lanes.values())
        return not (self.undone or self.started.audit) and (open_lanes or bool(self.undelivered()))

    def has_model(self, lane: Lane) -> bool:
        return not lane.spec.run if lane.host else self.has_planner and not self.started.steps

    def undelivered(self) -> tuple[Change, ...]:
        """What the parent's tree holds that the user's does not."""
        taken_back = (change.reversed() for change in self.delivered.changes())
        return Net([*taken_back, *self.work.changes()]).changes()

    def deliver(self, applied: ops.Applying) -> None:
        if applied.reverts:
            for earlier in [each for each in reversed(self.applies) if each.id in applied.reverts]:
                self.applies.remove(earlier)
                self.delivered.add(change.reversed() for change in earlier.changes)
                self.undone = True
            return
        self.delivered.add(applied.changes)
        self.applies = [*self.applies, applied] if self.delivered.paths() else []
        self.undone, self.problem = applied.undo, None
