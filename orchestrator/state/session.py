"""What an op means beyond its own lane."""

from collections.abc import Callable

from lanes.files.tree import Base, Tree
from oplog import LaneSpec, Op, Plan, Preamble, Settings, Snapshot, lane_id, op_id, ops
from orchestrator.state.job import Job
from orchestrator.state.lane import Lane, Round

_MOMENTS = (ops.Started, ops.Prompted, ops.Replied, ops.Performed, ops.Compacted, ops.Rewound)
PARENT = "parent"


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
        """Whether the verdict on the ended job might be another under `settings`."""
        old, ending = self.job.settings, self.parent.ending
        if ending and ending.reason == "check failed":
            return (settings.check, settings.setup, settings.sandbox) != (old.check, old.setup, old.sandbox)
        return ending is not None and settings.check != old.check and not self.job.applies

    def fold(self, op: Op) -> None:
        if isinstance(op, ops.Started):
            self._start(op)
        lane, job = self.lanes[op.lane], self.job
        lane.fold(op)
        self.last_op = op.id
        if lane.host is None and isinstance(op, _MOMENTS):
            lane.moments[op.id] = lane.history, lane.pending
        match op:
            case ops.Replied():
                pass
            case ops.Performed() | ops.Ran():
                if lane is self.parent and op.changes:
                    job.landings.append((lane, op.changes))
                if lane.repairs or job.failed_checks:
                    job.repair_edits.update((change.path, lane.name) for change in op.changes)
            case ops.Planned():
                self._open_round(lane, op, op.plan, op.cause)
            case ops.Merged():
                if lane.host is self.parent and op.changes:
                    job.landings.append((lane, op.changes))
                self._reopen_if_ended()
            case ops.Checked() if lane is self.parent and not op.baseline:
                job.failed_checks = 0 if op.status == 0 else job.failed_checks + 1
            case ops.Applying():
                self.applying = op
            case ops.Applied() if self.applying:
                for each in self.jobs if self.applying.reverts else [self.jobs[self.applying.job]]:
                    each.deliver(self.applying)
                self.applying = None
            case ops.Rewound():
                job.undone = True
            case ops.Paused():
                job.paused = op
            case ops.Finished():
                job.finished, job.paused, job.problem = op, None, op.problem
                self._adopt_orphans()
            case ops.Resumed():
                self._resume(op.settings or job.settings)
            case ops.Branched():
                if op.settings.model != job.settings.model:
                    lane.spec = lane.spec.model_copy(update={"model": None})
                lane.inbox += (op.say,) if op.say else ()
                self._resume(op.settings)
                # They are the origin's to undo.
                for each in self.jobs:
                    each.applies = []

    def _start(self, op: ops.Started) -> None:
        self.job = Job(op, self._open_base(op.base), op.settings)
        if op.goes_on:
            self._carry_over(self.jobs[-1])
        self.jobs.append(self.job)
        tree, spec = Tree(self.job.base), LaneSpec(name=PARENT, task=op.goal)
        parent = self.parent = self.lanes.setdefault(
            op.lane, Lane(id=op.lane, spec=spec, start=tree, tree=tree)
        )
        parent.spec, parent.start, parent.tree, parent.work = spec, tree, tree, self.job.work
        parent.round, parent.merges, parent.answer, parent.status = None, [], "", "running"
        parent.abandon_calls()
        parent.reopen()
        self._forget_failed_checks()
        for lane in self.lanes.values():
            if op.preamble:
                lane.history, lane.inherited = lane.history.without_reasoning(), None
            if lane.id not in self.job.lanes:
                # Set aside: nothing that this job does to its files may land it.
                lane.part.conflicted_with = None
        self.preamble = op.preamble or self.preamble
        parent.assignment = op.prompt or ""
        if op.changes:
            parent.change(op.changes)
            self.job.landings.append((parent, op.changes))
        # Steering that an interrupt left unread was typed first.
        for text in filter(None, (*parent.inbox, op.prompt)):
            parent.say(text)
        parent.inbox = ()
        if op.plan:
            parent.children = {
                name: lane for name, lane in parent.children.items() if lane.id in self.job.lanes
            }
            self._open_round(parent, op, op.plan, "plan")

    def _carry_over(self, earlier: Job) -> None:
        """Work that was not delivered comes with what stood in its way: its check, and its open lanes."""
        self.job.planned_check = earlier.check
        self.job.lanes = {lane.id: lane for lane in earlier.lanes.values() if not lane.succeeded}
        for lane in self.job.lanes.values():
            if not lane.settled:
                lane.ending = ops.Ended(
                    lane=lane.id, reason="stopped", detail="A new job began before it had merged."
                )
                lane.status = "stopped"

    def _open_round(self, host: Lane, op: Op, plan: Plan, cause: ops.RoundCause) -> None:
        # From before the reply that called `fanout`, so that what lanes inherit does not grow with their number.
        inherited = host.before_reply if host.pending else host.history
        for spec in plan.lanes:
            if spec.name not in host.children:
                lane = Lane(
                    id=lane_id(op.id, spec.name),
                    spec=spec,
                    start=host.tree,
                    tree=host.tree,
                    host=host,
                    depth=host.depth + 1,
                )
                lane.forked_at = op.id
                if spec.context == "fork" and inherited.last:
                    lane.history = lane.inherited = lane.forked_from = inherited
                    lane.only_inherits = lane.compactable = True
                host.children[spec.name] = self.lanes[lane.id] = lane
            lane = host.children[spec.name]
            self.job.lanes[lane.id] = lane
            if cause != "retry":
                lane.spec, lane.brief, lane.briefed = spec, plan.brief, False
            lane.join_round()
        lanes = {spec.name: host.children[spec.name] for spec in plan.lanes}
        host.round = Round(
            plan, host.tree, lanes, inherited, needs_confirmation=cause == "plan" and host is self.parent
        )
        if host is self.parent:
            self._propose_check(plan.check)
            self._reopen_if_ended()
        if cause == "repair":
            host.begin_repair()

    def _propose_check(self, check: str | None) -> None:
        """A check that passed on the base and fails now is not the planner's to take back."""
        job = self.job
        old = self.parent.checks.get((job.planned_check or "", job.started.base.id))
        if check and not (job.failed_checks and old and old.status == 0):
            job.planned_check = check

    def _adopt_orphans(self) -> None:
        """Where a lane has merged without some of its own lanes, only the parent is left to take them."""
        for lane in self.job.lanes.values():
            if not lane.succeeded and lane.host and lane.host.succeeded:
                del lane.host.children[lane.name]
                if lane.name in self.parent.children:
                    lane.spec = lane.spec.model_copy(update={"name": f"{lane.host.name}.{lane.name}"})
                lane.host, lane.depth, self.parent.children[lane.name] = self.parent, 1, lane

    def _resume(self, settings: Settings) -> None:
        if self.needs_recheck(settings):
            self._forget_failed_checks()
            self._reopen_if_ended()
        elif self.parent.cut_short and self.job.finished:
            self._reopen_if_ended()
        self.job.paused, self.job.settings = None, settings
        for lane in self.lanes.values():
            lane.lose_scratch()

    def _forget_failed_checks(self) -> None:
        """What made one fail may lie outside the tree, and have been mended."""
        self.parent.checks = {key: each for key, each in self.parent.checks.items() if each.status == 0}

    def _reopen_if_ended(self) -> None:
        if self.parent.ending:
            self.job.finished, self.job.failed_checks = None, 0
            self.parent.reopen()
