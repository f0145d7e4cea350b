"""The parts of a lane's state that only the orchestrator needs."""

from dataclasses import dataclass, field

from lanes.files import Tree
from oplog import Change, Conflict, History, Plan, ops


@dataclass(frozen=True)
class ForkPoint:
    """The op that created a lane, and the history that the lane inherited there."""

    op: str = ""
    history: History = field(default_factory=History)


@dataclass(frozen=True)
class Submission:
    """A lane's work at one moment: `changes` turn `start` into `tree`."""

    start: Tree
    tree: Tree
    changes: tuple[Change, ...]


@dataclass(eq=False)
class Briefing:
    brief: str = ""
    delivered: bool = False
    """True once the lane has been told its current task."""
    sweep: Plan | None = None
    """The job that set the task began with this plan. If it is a sweep, its limits bind the lane in any later job too."""


@dataclass(eq=False)
class Attempt:
    """What a lane has done in its latest round."""

    previous_ending: ops.Ended | None = None
    started: bool = False
    from_submissions: bool = False
    """True if the lane started from its predecessors' submissions, and not from their merged work."""
    told_to_stop: bool = False
    ran: ops.Ran | None = None
    submission: Submission | None = None
    """This is the work at the lane's first answer. Its dependants start from it, however late they start."""
    rebases: int = 0
    """The lane has been rebased onto the merged work this many times, to resolve conflicts."""
    merge: ops.Merged | None = None
    tree_after_merge: Tree | None = None
    conflicted_with: Tree | None = None
    parent_edits: set[str] = field(default_factory=set)
    """The lane's parent has changed these paths since the lane conflicted."""


@dataclass(frozen=True)
class Resolving:
    """Conflicts that a lane has been asked to resolve. This lasts until it is `merged` or `conflicted`."""

    conflicts: tuple[Conflict, ...]
    unmarked: frozenset[str]
    """These paths conflict but cannot hold conflict markers."""
    before: Submission


@dataclass(eq=False)
class MergeState:
    """What it takes to merge a lane's work, and what has merged already."""

    start: Tree
    """The lane's unmerged work began from this tree."""
    resolving: Resolving | None = None
    rungs: dict[str, ops.Rung] = field(default_factory=dict)
    """These files needed more than git's merge when the lane was rebased. Its next merge reports them."""
    merged: list[tuple[Change, ...]] = field(default_factory=list)
    """The lane's work has one entry here for each round in which it merged."""


@dataclass(eq=False)
class CheckState:
    results: dict[tuple[str, str], ops.Checked] = field(default_factory=dict)
    """The keys are the command and the ID of the tree that it ran on."""
    repairs: int = 0
    repairing: Tree | None = None
    """The lane was last asked to repair a failed check on this tree."""

    def begin_repair(self, tree: Tree) -> None:
        self.repairs, self.repairing = self.repairs + 1, tree

    def forget_failures(self) -> None:
        """Let failed checks run again. The cause may lie outside the tree, and may have been fixed."""
        self.results = {key: checked for key, checked in self.results.items() if checked.status == 0}
