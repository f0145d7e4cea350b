"""The fold from ops to a session's state. This part handles what an op means beyond its own lane."""

from collections.abc import Callable

from lanes.files import Base, Tree
from oplog import (
    History,
    LaneSpec,
    NetChanges,
    Op,
    Plan,
    Preamble,
    Settings,
    Snapshot,
    ToolCall,
    lane_id,
    op_id,
    ops,
)
from orchestrator.session.job import Job
from orchestrator.session.lane import Lane, Round
from orchestrator.session.lane_parts import Briefing, ForkPoint, MergeState

_CHANGE_HISTORY = (ops.Started, ops.Prompted, ops.Replied, ops.Performed, ops.Compacted, ops.Rewound)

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
        """This write to the user's files has begun and has not ended."""
        self.checkpoints: dict[str, tuple[History, tuple[ToolCall, ...]]] = {}
        """The parent's history and pending calls are kept after each op that changed them, for rewinding."""
        self._open_base = open_base

    def next_id(self, op: Op) -> str:
        if isinstance(op, ops.Branched):
            return op_id(self.id, op.kind, 0, incidental=True)
        place = self.lanes[op.lane].op_counts[op.incidental] if op.lane in self.lanes else 0
        return op_id(self.id, op.lane, place, incidental=op.incidental)

    def baseline(self, check: str | None) -> ops.Checked | None:
        """Return the result of `check` on the job's base, if it has run there."""
        return self.parent.checks.results.get((check or "", self.job.started.base.id))

    def needs_recheck(self, settings: Settings) -> bool:
        """True if the job has ended, and its check might come out differently under `settings`."""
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
        match op:
            case ops.Replied() | ops.Reserved():
                pass  # Most ops are of these kinds, and this saves them the tests below.
            case ops.Performed() | ops.Ran():
                job.note_changes(lane, op)
                if lane is self.parent and op.changes:
                    job.contributions.append((lane, op.changes))
                if lane.checks.repairs or job.failed_checks:
                    job.repair_edits.update((change.path, lane.name) for change in op.changes)
            case ops.Planned():
                self._open_round(lane, op, op.plan, op.cause)
            case ops.Merged():
                if lane.parent is self.parent and op.changes:
                    job.contributions.append((lane, op.changes))
                self._reopen_if_ended()
            case ops.Checked(destination="working tree"):
                job.final_tree = op.tree
            case ops.Checked() if lane is self.parent and not op.incidental:
                job.failed_checks = 0 if op.status == 0 else job.failed_checks + 1
            case ops.Applying():
                self.applying = op
            case ops.Applied() if op.aborted and self.applying:
                self.jobs[self.applying.job].undone |= op.aborted == "undone"
                self.applying = None
            case ops.Applied() if self.applying:
                self.jobs[self.applying.job].final_tree = op.tree
                for each in self.jobs if self.applying.reverts else [self.jobs[self.applying.job]]:
                    each.note_applied(self.applying)
                self.applying = None
            case ops.Rewound():
                lane.dialogue.rewind(*self.checkpoints[op.to])
                lane.round, job.undone = None, True
            case ops.Paused():
                job.paused = op
            case ops.Finished():
                job.finished, job.paused, job.problem = op, None, op.problem
                self._adopt_orphans()
            case ops.Resumed():
                self._resume(op.settings or job.settings, recheck=bool(op.recheck))
            case ops.Branched():
                self._branch(lane, op)
        if lane is self.parent and isinstance(op, _CHANGE_HISTORY):
            self.checkpoints[op.id] = lane.dialogue.history, lane.dialogue.pending

    def _start(self, op: ops.Started) -> None:
        self.job = Job(op, self._open_base(op.base), op.settings)
        if op.goes_on:
            self._take_over(self.jobs[-1])
        self.jobs.append(self.job)
        tree, spec = Tree(self.job.base), LaneSpec(name=PARENT, task=op.goal)
        parent = self.parent = self.lanes.setdefault(
            op.lane, Lane(id=op.lane, spec=spec, merging=MergeState(tree), tree=tree)
        )
        parent.spec, parent.merging.start, parent.tree, parent.work = spec, tree, tree, self.job.work
        parent.round, parent.child_merges, parent.dialogue.answer = None, [], ""
        parent.dialogue.abandon_calls()
        parent.checks.forget_failures()
        self._reopen_parent()
        for lane in self.lanes.values():
            lane.charge_cut_off_request()
            if op.preamble:
                lane.dialogue.history = lane.dialogue.history.without_reasoning()
                lane.dialogue.inherited = None
            if lane.id not in self.job.lanes:
                # The lane was left behind with an earlier job, so this job's edits must not settle its conflict.
                lane.attempt.conflicted_with = None
        self.preamble = op.preamble or self.preamble
        if op.changes:
            parent.change(op.changes)
            parent.merging.start = parent.tree
            self.job.contributions.append((parent, op.changes))
        # Messages that an interrupt left unread were typed before the new prompt, so they come first.
        for text in filter(None, (*parent.dialogue.inbox, op.prompt)):
            parent.dialogue.add_prompt(text)
        parent.dialogue.inbox, parent.dialogue.assignment = (), op.prompt or ""
        if op.plan:
            parent.children = {
                name: lane for name, lane in parent.children.items() if lane.id in self.job.lanes
            }
            self._open_round(parent, op, op.plan, "plan")

    def _take_over(self, earlier: Job) -> None:
        """Carry over what kept the earlier job from being applied: its check, and its unmerged lanes."""
        self.job.planned_check, self.job.dropped = earlier.check, dict(earlier.dropped)
        self.job.lanes = {lane.id: lane for lane in earlier.lanes.values() if not lane.succeeded}
        for lane in self.job.lanes.values():
            if not lane.settled:
                lane.ending = ops.Ended(
                    lane=lane.id, reason="stopped", detail="A new job began before it had merged."
                )
                lane.transition("stop")

    def _open_round(self, parent: Lane, op: Op, plan: Plan, cause: ops.RoundCause) -> None:
        # Lanes fork from before the reply that called `fanout`, so that what they inherit does not
        # grow with their number.
        inherited = parent.dialogue.before_reply if parent.dialogue.pending else parent.dialogue.history
        for spec in plan.lanes:
            if spec.name not in parent.children:
                self._add_child(
                    parent, spec, ForkPoint(op.id, inherited if spec.context == "fork" else History())
                )
            lane = parent.children[spec.name]
            self.job.lanes[lane.id] = lane
            if cause != "retry":
                lane.spec, lane.briefing = spec, Briefing(plan.brief, sweep=self.job.started.plan)
            lane.join_round()
        lanes = {spec.name: parent.children[spec.name] for spec in plan.lanes}
        is_top = parent is self.parent
        parent.round = Round(
            plan, parent.tree, lanes, inherited, needs_confirmation=cause == "plan" and is_top
        )
        if is_top:
            self._propose_check(plan.check)
            self._reopen_if_ended()
        if cause == "repair":
            parent.checks.begin_repair(parent.tree)

    def _add_child(self, parent: Lane, spec: LaneSpec, fork: ForkPoint) -> None:
        tree = parent.tree
        lane = Lane(
            id=lane_id(fork.op, spec.name),
            spec=spec,
            merging=MergeState(tree),
            tree=tree,
            parent=parent,
            fork=fork,
        )
        if fork.history.last:
            lane.dialogue.history = lane.dialogue.inherited = fork.history
            lane.dialogue.only_inherits = lane.dialogue.compactable = True
        parent.children[spec.name] = self.lanes[lane.id] = lane

    def _propose_check(self, check: str | None) -> None:
        """Adopt a plan's check. The planner may replace a failing one only if it fails on the base too."""
        old = self.baseline(self.job.planned_check)
        if check and not (
            self.job.failed_checks and self.job.planned_check and (old is None or old.status == 0)
        ):
            self.job.planned_check = check

    def _adopt_orphans(self) -> None:
        """If a lane merged without some of its children, hand them to the top lane, which can retry them."""
        for lane in self.job.lanes.values():
            if not lane.succeeded and lane.parent and lane.parent.succeeded:
                del lane.parent.children[lane.name]
                if lane.name in self.parent.children:
                    lane.spec = lane.spec.model_copy(update={"name": f"{lane.parent.name}.{lane.name}"})
                lane.parent, self.parent.children[lane.name] = self.parent, lane

    def _branch(self, lane: Lane, op: ops.Branched) -> None:
        if op.settings.model != self.job.settings.model:
            lane.spec = lane.spec.model_copy(update={"model": None})
        if op.say:
            lane.dialogue.inbox += (op.say,)
        # A request that was in flight here was answered, and paid for, in the origin.
        for each in self.lanes.values():
            each.reserved = None
        self._resume(op.settings)
        # Inherited applies can be undone only from the session that made them.
        for job in self.jobs:
            job.applies, job.final_tree = [], None
        if op.undone:
            self.job.delivered = NetChanges()

    def _resume(self, settings: Settings, *, recheck: bool = False) -> None:
        if recheck or self.needs_recheck(settings):
            self.parent.checks.forget_failures()
            self._reopen_if_ended()
        elif self.parent.cut_short and self.job.finished:
            self._reopen_if_ended()
        self.job.paused, self.job.settings = None, settings
        for lane in self.lanes.values():
            lane.lose_scratch()
            lane.charge_cut_off_request()

    def _reopen_if_ended(self) -> None:
        if self.parent.ending:
            self.job.finished, self.job.failed_checks, self.job.final_tree = None, 0, None
            self._reopen_parent()

    def _reopen_parent(self) -> None:
        self.parent.reopen()
        self.parent.transition("reopen")
