"""A session as a pure fold over its ops. Live runs, replay and every view share it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from lanes.state import LaneState
from lanes.tree import Base, Tree
from oplog import Change, History, LaneSpec, Net, Op, Plan, Preamble, Settings, Snapshot, lane_id, op_id, ops

LaneStatus = Literal[
    "waiting", "running", "merged", "unchanged", "conflicted", "failed", "skipped", "stopped", "crashed"
]
PARENT = "parent"

# A lane that has answered waits for its turn in the fold. Any other reason is a failure.
_STATUS_ON_ENDING: dict[ops.Reason, LaneStatus] = {
    "answered": "waiting",
    "skipped": "skipped",
    "stopped": "stopped",
}


@dataclass(eq=False, kw_only=True)
class Lane(LaneState):
    """A lane among its relatives. The parent is a lane too: the one without a `host`."""

    spec: LaneSpec
    host: "Lane | None" = None
    depth: int = 0
    children: dict[str, "Lane"] = field(default_factory=dict)
    round: "Round | None" = None
    """The round that it has opened and not yet heard the end of."""
    status: LaneStatus = "waiting"
    log: list[Op] = field(default_factory=list)
    places: Counter[bool] = field(default_factory=Counter)
    """How many asides, and how many steps, it has."""

    forked_at: str = ""
    brief: str = ""
    briefed: bool = False
    """Whether it has been told its current task."""
    setback: ops.Ended | None = None
    """How its last stint ended."""
    placed: bool = False
    ran: ops.Ran | None = None
    checks: dict[tuple[str, str], ops.Checked] = field(default_factory=dict)
    repairs: int = 0
    offer: "Offer | None" = None
    merge: ops.Merged | None = None
    tree_after_merge: Tree | None = None
    landed: list[tuple[Change, ...]] = field(default_factory=list)
    """Its work that has merged, round by round."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def succeeded(self) -> bool:
        return self.status in ("merged", "unchanged")

    @property
    def settled(self) -> bool:
        """Nothing more will happen to it in this round."""
        return self.status not in ("waiting", "running")

    @property
    def cut_short(self) -> bool:
        """It ended before it could answer."""
        return self.ending is not None and self.ending.reason not in ("answered", "planned", "check failed")

    def all_work(self) -> list[Change]:
        return [change for changes in (*self.landed, self.work.changes()) for change in changes]

    def files(self) -> list[str]:
        return sorted({*self.work.paths(), *(change.path for changes in self.landed for change in changes)})

    def reopen(self) -> None:
        super().reopen()
        self.repairs = 0


@dataclass(frozen=True)
class Offer:
    """What a lane had when it first answered. Its dependants start from this, whenever they start."""

    tree: Tree
    changes: tuple[Change, ...]


@dataclass(frozen=True, eq=False)
class Round:
    """One fan-out."""

    plan: Plan
    tree: Tree
    lanes: dict[str, Lane]


@dataclass(eq=False)
class Job:
    started: ops.Started
    base: Base
    settings: Settings
    planned_check: str | None = None
    lanes: dict[str, Lane] = field(default_factory=dict)
    landings: list[tuple[Lane, tuple[Change, ...]]] = field(default_factory=list)
    """Who changed the parent's tree, in order."""
    work: Net = field(default_factory=Net)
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
        return self.settings.check or self.planned_check

    @property
    def needs_model(self) -> bool:
        return self.started.plan is None or not all(spec.run for spec in self.started.plan.lanes)

    def undelivered(self) -> tuple[Change, ...]:
        """What the parent's tree holds that the user's does not."""
        taken_back = (change.reversed() for change in self.delivered.changes())
        return Net([*taken_back, *self.work.changes()]).changes()


class SessionState:
    job: Job
    parent: Lane
    preamble: Preamble

    def __init__(self, session: str, open_base: Callable[[Snapshot], Base]) -> None:
        self.id = session
        self.lanes: dict[str, Lane] = {}
        self.jobs: list[Job] = []
        self.last_op = ""
        self.applying: ops.Applying | None = None
        """A write to the user's files that has begun and not ended."""
        self._open_base = open_base

    def next_id(self, op: Op) -> str:
        if isinstance(op, ops.Branched):
            return op_id(self.id, op.kind, 0, aside=True)
        place = self.lanes[op.lane].places[op.aside] if op.lane in self.lanes else 0
        return op_id(self.id, op.lane, place, aside=op.aside)

    def needs_recheck(self, settings: Settings) -> bool:
        """Whether the verdict on the finished job might be another under `settings`."""
        old, ending = self.job.settings, self.parent.ending
        if ending and ending.reason == "check failed":
            return (settings.check, settings.setup, settings.sandbox) != (old.check, old.setup, old.sandbox)
        return ending is not None and settings.check != old.check and not self.job.applies

    def fold(self, op: Op) -> None:
        if isinstance(op, ops.Started):
            self._start(op)
        lane = self.lanes[op.lane]
        lane.log.append(op)
        lane.places[op.aside] += 1
        self.last_op = op.id
        lane.fold(op)
        if not isinstance(op, ops.Replied):
            self._fold_lane(lane, op)
            if lane is self.parent:
                self._fold_job(op)

    def _fold_lane(self, lane: Lane, op: Op) -> None:
        match op:
            case ops.Performed():
                lane.round = None
            case ops.Prompted():
                lane.round = None
                lane.repairs += op.cause == "check"
            case ops.Ran():
                lane.ran = op
                lane.change(op.changes)
            case ops.Checked():
                lane.checks[op.command, op.tree] = op
            case ops.Planned():
                self._open_round(lane, op, op.plan, retry=op.retry)
            case ops.Forked():
                self._place(lane, op)
            case ops.Ended():
                lane.status = _STATUS_ON_ENDING.get(op.reason, "failed")
                if op.reason == "answered" and lane.offer is None:
                    lane.offer = Offer(lane.tree, lane.work.changes())
            case ops.Merged():
                self._land(lane, op)
            case ops.Branched():
                if op.settings.model != self.job.settings.model:
                    lane.spec = lane.spec.model_copy(update={"model": None})
                lane.inbox += (op.say,) if op.say else ()
                self._resume(op.settings)

    def _fold_job(self, op: Op) -> None:
        job = self.job
        match op:
            case ops.Started() | ops.Performed() if op.changes:
                job.landings.append((self.parent, op.changes))
            case ops.Planned():
                job.finished, self.parent.ending = None, None
            case ops.Applying():
                self.applying = op
            case ops.Applied() if self.applying:
                self._deliver(self.jobs[self.applying.job], self.applying)
            case ops.Paused():
                job.paused = op
            case ops.Finished():
                job.finished, job.paused, job.problem = op, None, op.problem
            case ops.Resumed():
                again = self.parent.cut_short or self.needs_recheck(op.settings or job.settings)
                self._resume(op.settings)
                if again:
                    job.finished = None
                    self.parent.checks = {
                        key: each for key, each in self.parent.checks.items() if each.status == 0
                    }
                    self.parent.reopen()

    def _resume(self, settings: Settings | None) -> None:
        self.job.paused, self.job.settings = None, settings or self.job.settings
        for lane in self.lanes.values():
            lane.lose_scratch()

    def _deliver(self, job: Job, applied: ops.Applying) -> None:
        job.delivered.add(applied.changes)
        job.applies = [*job.applies, applied] if job.delivered.paths() else []
        job.undone, job.problem, self.applying = applied.undo, None, None

    def _start(self, op: ops.Started) -> None:
        self.job = Job(op, self._open_base(op.base), op.settings)
        self.jobs.append(self.job)
        tree = Tree(self.job.base)
        parent = self.parent = self.lanes.setdefault(
            op.lane, Lane(id=op.lane, spec=LaneSpec(name=PARENT), tree=tree)
        )
        self.preamble = op.preamble or self.preamble
        parent.spec = LaneSpec(name=PARENT, task=op.goal)
        parent.tree, parent.work, parent.status = tree, self.job.work, "running"
        parent.round, parent.answer = None, ""
        parent.reopen()
        parent.abandon_calls()
        parent.change(op.changes)
        if op.prompt:
            parent.say(op.prompt)
        if op.plan:
            parent.children = {}
            self._open_round(parent, op, op.plan, retry=False)

    def _open_round(self, host: Lane, op: Op, plan: Plan, *, retry: bool) -> None:
        # From before the reply that called `fanout`, so that what lanes inherit does not grow with their number.
        inherited = host.before_reply if host.pending else host.history
        for spec in plan.lanes:
            if spec.name not in host.children:
                lane = Lane(
                    id=lane_id(op.id, spec.name), spec=spec, tree=host.tree, host=host, depth=host.depth + 1
                )
                lane.history, lane.forked_at = inherited if spec.context == "fork" else History(), op.id
                host.children[spec.name] = self.lanes[lane.id] = lane
            lane = self.job.lanes[host.children[spec.name].id] = host.children[spec.name]
            if not retry:
                lane.spec, lane.brief, lane.briefed = spec, plan.brief, False
            lane.setback, lane.status, lane.placed, lane.checks = lane.ending, "waiting", False, {}
            lane.ran = lane.offer = lane.merge = lane.tree_after_merge = None
            lane.reopen()
        host.round = Round(plan, host.tree, {spec.name: host.children[spec.name] for spec in plan.lanes})
        if host is self.parent:
            self.job.planned_check = plan.check or self.job.planned_check

    def _place(self, lane: Lane, op: ops.Forked) -> None:
        assert lane.host and lane.host.round
        start: Tree | None = lane.host.round.tree
        if op.onto:
            onto = self.lanes[op.onto]
            start = onto.tree_after_merge if op.landed else onto.offer.tree if onto.offer else None
        assert start is not None
        lane.tree, lane.work = start.apply(op.inherited), Net()
        lane.change(op.changes)
        lane.status, lane.placed, lane.briefed = "running", True, True
        if op.prompt:
            lane.say(op.prompt)

    def _land(self, lane: Lane, op: ops.Merged) -> None:
        assert lane.host
        lane.merge = op
        if op.conflicts:
            lane.status = "conflicted"
            return
        if changes := lane.work.changes():
            lane.landed.append(changes)
        lane.status, lane.work = "merged" if lane.landed else "unchanged", Net()
        lane.host.change(op.changes)
        lane.tree_after_merge = lane.host.tree
        if op.changes and lane.host is self.parent:
            self.job.landings.append((lane, op.changes))
