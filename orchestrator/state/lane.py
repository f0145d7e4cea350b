"""A lane among its relatives, and the rounds that it takes part in."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from lanes.agent.state import LaneState, summarised
from lanes.files.tree import Tree
from oplog import Change, Conflict, History, LaneSpec, Net, Op, Plan, Settings, ToolCall, ops

if TYPE_CHECKING:
    from orchestrator.locks import Locks

LaneStatus = Literal[
    "waiting", "running", "merged", "unchanged", "conflicted", "failed", "skipped", "stopped", "crashed"
]

# A lane that has answered waits for its turn in the fold. Any other reason is a failure.
_STATUS_ON_ENDING: dict[ops.Reason, LaneStatus] = {
    "answered": "waiting",
    "skipped": "skipped",
    "stopped": "stopped",
}


@dataclass(frozen=True)
class Offer:
    """A lane's work at one moment."""

    start: Tree
    tree: Tree
    changes: tuple[Change, ...]


@dataclass(eq=False)
class Part:
    """A lane's part in one round."""

    placed: bool = False
    from_offers: bool = False
    """It began with its predecessors' work as they had first offered it."""
    told_to_stop: bool = False
    ran: ops.Ran | None = None
    offer: Offer | None = None
    """What it had when it first answered. Its dependants start from this, whenever they start."""
    moves: int = 0
    """How often it has been moved onto the fold, to resolve a conflict."""
    merge: ops.Merged | None = None
    tree_after_merge: Tree | None = None
    conflicted_with: Tree | None = None
    hosts_edits: set[str] = field(default_factory=set)
    """What its host has changed since it conflicted."""


@dataclass(frozen=True)
class Resolving:
    """Conflicts that a lane has been handed. This lasts until it merges or is found `conflicted`."""

    conflicts: tuple[Conflict, ...]
    unmarked: frozenset[str]
    """Those in files that cannot hold markers."""
    before: Offer


@dataclass(eq=False, kw_only=True)
class Lane(LaneState):
    """The parent is a lane too: the one without a `host`."""

    spec: LaneSpec
    start: Tree
    host: "Lane | None" = None
    depth: int = 0
    forked_at: str = ""
    forked_from: History = field(default_factory=History)
    status: LaneStatus = "waiting"
    part: Part = field(default_factory=Part)
    log: list[Op] = field(default_factory=list)
    places: Counter[bool] = field(default_factory=Counter)
    """How many asides, and how many steps, it has."""

    brief: str = ""
    briefed: bool = False
    """Whether it has been told its current task."""
    setback: ops.Ended | None = None
    """How its last stint ended."""
    checks: dict[tuple[str, str], ops.Checked] = field(default_factory=dict)
    repairs: int = 0
    repairing: Tree | None = None
    """The tree whose failed check it was last told of."""
    resolving: Resolving | None = None
    rungs: dict[str, ops.Rung] = field(default_factory=dict)
    """What has been settled, beyond git's merge, on the way to its next landing."""
    landed: list[tuple[Change, ...]] = field(default_factory=list)
    """Its work that has merged, round by round."""

    moments: dict[str, tuple[History, tuple[ToolCall, ...]]] = field(default_factory=dict)
    """The parent's history and open calls after each op that changed them."""

    children: dict[str, "Lane"] = field(default_factory=dict)
    round: "Round | None" = None
    """The round that it has opened and not yet heard the end of."""
    merges: list[tuple["Lane", ops.Merged]] = field(default_factory=list)
    """Those that have landed in its tree."""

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

    def model(self, settings: Settings) -> str:
        model = self.spec.model or (self.host and settings.lane_model) or settings.model
        assert model
        return model

    def all_work(self) -> list[Change]:
        return [change for changes in (*self.landed, self.work.changes()) for change in changes]

    def files(self) -> list[str]:
        return sorted({*self.work.paths(), *(change.path for changes in self.landed for change in changes)})

    def fold(self, op: Op) -> None:
        self.log.append(op)
        self.places[op.aside] += 1
        super().fold(op)
        match op:
            case ops.Replied():
                pass
            case ops.Performed():
                self.round = None
                for child in self.children.values() if op.changes else ():
                    child.part.hosts_edits.update(change.path for change in op.changes)
            case ops.Prompted():
                self.round = None
                if op.cause == "check":
                    self.begin_repair()
            case ops.Rewound():
                self.history, self.pending = self.moments[op.to]
                self.compactable, self.reported_tokens, self.inbox, self.round = True, 0, (), None
                # The tools may have changed since, and signed reasoning would then be refused.
                self.history = self.history.without_reasoning()
                self.abandon_calls()
            case ops.Ran():
                self.part.ran = op
                self.change(op.changes)
            case ops.Compacted(of="fork") if self.round:
                self.round.summary = summarised(op.summary)
            case ops.Compacted(of="inherited") if self.host and self.host.round and self.host.round.summary:
                self.start_over(self.host.round.summary, op)
            case ops.Checked():
                self.checks[op.command, op.tree] = op
            case ops.Steered() if op.text:
                self.inbox += (op.text,)
            case ops.Steered():
                self.part.told_to_stop = self.ending is None
            case ops.Forked():
                self._place(op)
            case ops.Ended():
                self._end(op)
            case ops.Merged():
                self._land(op)

    def reopen(self) -> None:
        super().reopen()
        self.repairs, self.repairing = 0, None

    def begin_repair(self) -> None:
        self.repairs, self.repairing = self.repairs + 1, self.tree

    def join_round(self) -> None:
        self.setback, self.status, self.part, self.checks = self.ending, "waiting", Part(), {}
        # What it inherited in an earlier round is not this round's to summarise.
        self.only_inherits &= self.setback is None
        self.reopen()

    def _as_offer(self) -> Offer:
        return Offer(self.start, self.tree, self.work.changes())

    def _place(self, op: ops.Forked) -> None:
        if op.conflicts:
            unmarked = {each.path for each in op.conflicts} - {each.path for each in op.changes}
            before = self.resolving.before if self.resolving else self._as_offer()
            self.resolving = Resolving(op.conflicts, frozenset(() if op.moved else unmarked), before)
        if op.moved:
            self.part.told_to_stop = False
            self.part.moves, self.part.ran = self.part.moves + 1, None
            self.reopen()
        if not self.briefed:
            self.assignment = op.prompt or ""
        self.start = self.tree = self._start_of(op).apply(op.inherited)
        self.work, self.status, self.part.placed, self.briefed = Net(), "running", True, True
        self.part.from_offers = not (op.moved or op.landed)
        self.rungs.update(op.rungs)
        self.change(op.changes)
        if op.prompt:
            self.round = None
            self.say(op.prompt, self.spec.attached if self.history.last is None else ())

    def _start_of(self, op: ops.Forked) -> Tree:
        assert self.host and self.host.round
        if op.onto is None:
            return self.host.tree if op.moved else self.host.round.tree
        onto = self.host.round.lanes[op.onto].part
        start = onto.tree_after_merge if op.landed else onto.offer and onto.offer.tree
        assert start
        return start

    def _end(self, op: ops.Ended) -> None:
        # However an attempt to resolve ends, the fold has the last word.
        self.status = (
            "waiting"
            if self.part.moves and op.lane == self.id
            else _STATUS_ON_ENDING.get(op.reason, "failed")
        )
        # Lanes of its own that were cut off with it.
        for child in self.round.lanes.values() if self.round else ():
            if not child.settled:
                child._end(op)
        if op.reason == "planned":
            # The lanes of a written plan fork from before the call, as any others do.
            self.history, self.pending = self.before_reply, ()
        if op.reason == "answered" and self.part.offer is None:
            self.part.offer = self._as_offer()

    def _land(self, op: ops.Merged) -> None:
        assert self.host
        resolving, self.resolving, self.rungs = self.resolving, None, {}
        self.part.merge, self.part.hosts_edits = op, set()
        if op.conflicts:
            self.status, self.part.conflicted_with = "conflicted", self.host.tree
            if resolving:
                before = resolving.before
                self.start, self.tree, self.work = before.start, before.tree, Net(before.changes)
            return
        if changes := self.work.changes():
            self.landed.append(changes)
        self.status, self.work = "merged" if self.landed or resolving else "unchanged", Net()
        self.host.change(op.changes)
        self.host.merges.append((self, op))
        self.part.tree_after_merge = self.host.tree


@dataclass(eq=False)
class Round:
    """One fan-out."""

    plan: Plan
    tree: Tree
    lanes: dict[str, Lane]
    history: History
    needs_confirmation: bool
    summary: History | None = None
    """What stands in for `history` in the lanes that it is too large for."""

    @cached_property
    def locks(self) -> "Locks":
        from orchestrator.locks import Locks

        return Locks(self.plan, self.tree)

    def in_order(self) -> list[Lane]:
        return [self.lanes[spec.name] for spec in self.locks.graph.order]
