"""A lane with its parent and children, and the rounds that it takes part in."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from lanes.agent.dialogue import summary_history
from lanes.agent.state import LaneState
from lanes.files import Tree
from oplog import Change, History, LaneSpec, NetChanges, Op, Plan, Settings, listed, ops
from orchestrator.plan.locks import Locks
from orchestrator.session.lane_parts import (
    Attempt,
    Briefing,
    CheckState,
    ForkPoint,
    MergeState,
    Resolving,
    Submission,
)
from orchestrator.session.status import LaneEvent, LaneStatus, next_status

# Any reason that is not listed here is a failure.
_EVENT_OF_ENDING: dict[ops.Reason, LaneEvent] = {
    "answered": "answer",
    "planned": "answer",
    "skipped": "skip",
    "stopped": "stop",
}


@dataclass(eq=False, kw_only=True)
class Lane(LaneState):
    """The session's top agent is a lane too: the only one whose `parent` is `None`."""

    spec: LaneSpec
    merging: MergeState
    parent: "Lane | None" = None
    fork: ForkPoint = field(default_factory=ForkPoint)
    status: LaneStatus = "waiting"
    briefing: Briefing = field(default_factory=Briefing)
    attempt: Attempt = field(default_factory=Attempt)
    checks: CheckState = field(default_factory=CheckState)
    log: list[Op] = field(default_factory=list)
    op_counts: Counter[bool] = field(default_factory=Counter)
    """The lane's ops are counted by whether they are incidental, since the two sorts are numbered apart."""
    children: dict[str, "Lane"] = field(default_factory=dict)
    round: "Round | None" = None
    """The lane has opened this round of children, and has not yet been told its outcome."""
    child_merges: list[tuple["Lane", ops.Merged]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    @property
    def succeeded(self) -> bool:
        return self.status in ("merged", "unchanged")

    @property
    def settled(self) -> bool:
        """True if nothing more will happen to the lane in this round."""
        return self.status not in ("waiting", "running")

    @property
    def cut_short(self) -> bool:
        """True if the lane ended before it could answer."""
        return self.ending is not None and self.ending.reason not in ("answered", "planned", "check failed")

    @property
    def trouble(self) -> str:
        """Say why the lane's work is not in the result, if it is not."""
        if self.attempt.merge and self.attempt.merge.conflicts:
            return f"It conflicts in {listed([f'{each.path} ({each.reason})' for each in self.attempt.merge.conflicts], 5)}."
        if self.parent and self.status == "waiting" and self.ending:
            return "It has finished, and waits for its turn to merge."
        if self.status == "unchanged" and not self.spec.only_reads:
            return "It changed no file."
        return self.ending.detail if self.ending else ""

    def model(self, settings: Settings) -> str:
        model = self.spec.model or (self.parent and settings.lane_model) or settings.model
        assert model
        return model

    def all_work(self) -> list[Change]:
        return [change for changes in (*self.merging.merged, self.work.changes()) for change in changes]

    def files(self) -> list[str]:
        return sorted(
            {*self.work.paths(), *(each.path for changes in self.merging.merged for each in changes)}
        )

    def transcript(self) -> list[Op]:
        """Return the lane's ops without its reservations, which only the budget needs."""
        return [op for op in self.log if not isinstance(op, ops.Reserved)]

    def transition(self, event: LaneEvent) -> None:
        self.status = next_status(self.status, event)

    def fold(self, op: Op) -> None:
        self.log.append(op)
        self.op_counts[op.incidental] += 1
        super().fold(op)
        match op:
            case ops.Replied() | ops.Reserved():
                pass  # Most ops are of these kinds, and this saves them the tests below.
            case ops.Performed():
                self.round = None
                for child in self.children.values() if op.changes else ():
                    child.attempt.parent_edits.update(change.path for change in op.changes)
            case ops.Prompted():
                self.round = None
                if op.cause == "check":
                    self.checks.begin_repair(self.tree)
            case ops.Ran():
                self.attempt.ran = op
                self.change(op.changes)
            case ops.Compacted(of="fork") if self.round:
                self.round.summary = summary_history(op.summary)
            case ops.Compacted(of="inherited") if (
                self.parent and self.parent.round and self.parent.round.summary
            ):
                self.dialogue.replace_with_summary(self.parent.round.summary, op)
            case ops.Checked():
                self.checks.results[op.command, op.tree] = op
            case ops.Steered() if op.text:
                self.dialogue.inbox += (op.text,)
            case ops.Steered():
                self.attempt.told_to_stop = self.ending is None
            case ops.Forked():
                self._start(op)
            case ops.Ended():
                self._end(op)
            case ops.Merged():
                self._merge(op)

    @property
    def start(self) -> Tree:
        # The work of its children counts as given too, so that `git checkout -- FILE` cannot wipe it.
        merged = self.child_merges[-1][0].attempt.tree_after_merge if self.child_merges else None
        return merged if merged and not self.attempt.rebases else self.merging.start

    def reopen(self) -> None:
        super().reopen()
        self.checks.repairs, self.checks.repairing = 0, None

    def join_round(self) -> None:
        self.transition("join")
        self.attempt, self.checks = Attempt(previous_ending=self.ending), CheckState()
        # The lane cannot use this round's shared summary for a history that it inherited in an earlier round.
        self.dialogue.only_inherits &= self.ending is None
        self.reopen()

    def _submission(self) -> Submission:
        return Submission(self.merging.start, self.tree, self.work.changes())

    def _start(self, op: ops.Forked) -> None:
        attempt, merging, dialogue = self.attempt, self.merging, self.dialogue
        if op.conflicts:
            unmarked = {each.path for each in op.conflicts} - {each.path for each in op.changes}
            before = merging.resolving.before if merging.resolving else self._submission()
            merging.resolving = Resolving(op.conflicts, frozenset(() if op.moved else unmarked), before)
        if op.moved:
            attempt.told_to_stop, attempt.rebases, attempt.ran = False, attempt.rebases + 1, None
            self.reopen()
        if not self.briefing.delivered:
            self.briefing.delivered, dialogue.assignment = True, op.prompt or ""
        self.transition("start")
        merging.start = self.tree = self._starting_tree(op).apply(op.inherited)
        attempt.started, attempt.from_submissions = True, not (op.moved or op.landed)
        merging.rungs.update(op.rungs)
        self.work = NetChanges()
        self.change(op.changes)
        if op.prompt:
            self.round = None
            dialogue.add_prompt(op.prompt, self.spec.attached if dialogue.history.last is None else ())

    def _starting_tree(self, op: ops.Forked) -> Tree:
        assert self.parent and self.parent.round
        if op.onto is None:
            return self.parent.tree if op.moved else self.parent.round.tree
        onto = self.parent.round.lanes[op.onto].attempt
        tree = onto.tree_after_merge if op.landed else onto.submission and onto.submission.tree
        assert tree
        return tree

    def _end(self, op: ops.Ended) -> None:
        # However a lane's attempt to resolve a conflict ends, the merge that follows decides its status.
        resolving = self.attempt.rebases and op.lane == self.id
        self.transition("answer" if resolving else _EVENT_OF_ENDING.get(op.reason, "fail"))
        # Children that were still at work end with their parent.
        for child in self.round.lanes.values() if self.round else ():
            if not child.settled:
                child._end(op)
        if op.reason == "planned":
            # When the plan is run, its lanes must fork from before the `fanout` call, as all lanes do.
            self.dialogue.history, self.dialogue.pending = self.dialogue.before_reply, ()
        if op.reason == "answered" and self.attempt.submission is None:
            self.attempt.submission = self._submission()

    def _merge(self, op: ops.Merged) -> None:
        assert self.parent
        attempt, merging, resolving = self.attempt, self.merging, self.merging.resolving
        merging.resolving, merging.rungs = None, {}
        attempt.merge, attempt.parent_edits = op, set()
        if op.conflicts:
            self.transition("conflict")
            attempt.conflicted_with = self.parent.tree
            if resolving:
                before = resolving.before
                merging.start, self.tree, self.work = before.start, before.tree, NetChanges(before.changes)
            return
        if changes := self.work.changes():
            merging.merged.append(changes)
        self.transition("merge" if merging.merged or resolving else "merge nothing")
        self.work = NetChanges()
        self.parent.change(op.changes)
        self.parent.child_merges.append((self, op))
        attempt.tree_after_merge = self.parent.tree


@dataclass(eq=False)
class Round:
    """The lanes of one fan-out, and the tree and history that they fork from."""

    plan: Plan
    tree: Tree
    lanes: dict[str, Lane]
    history: History
    needs_confirmation: bool
    summary: History | None = None
    """This replaces `history` in the lanes whose model it does not fit."""

    @cached_property
    def locks(self) -> Locks:
        return Locks(self.plan, self.tree)

    def in_order(self) -> list[Lane]:
        return [self.lanes[spec.name] for spec in self.locks.graph.order]
