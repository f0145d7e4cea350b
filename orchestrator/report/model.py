"""What a report holds. The page's script reads this, and `pi report --json` prints it."""

from dataclasses import dataclass
from typing import Literal

from oplog import Conflict, Usage
from orchestrator.views.audit.result import AuditResult

Activity = Literal["working", "command", "check", "waiting", "critical"]


@dataclass(frozen=True, slots=True)
class FileDiff:
    path: str
    verb: str
    added: int = 0
    removed: int = 0
    hunks: str = ""
    note: str = ""
    """What the hunks do not show."""


@dataclass(frozen=True, slots=True)
class Call:
    tool: str
    arguments: list[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class Step:
    """An op, in words."""

    id: str
    at: str
    kind: str
    headline: str
    failed: bool
    seconds: float
    reasoning: str
    body: str
    calls: list[Call]
    diffs: list[FileDiff]


@dataclass(frozen=True, slots=True)
class Transcript:
    task: str
    steps: list[Step]
    diffs: list[FileDiff]
    """Its work as a whole."""


@dataclass(frozen=True, slots=True)
class Span:
    """In seconds from the session's start, not counting the time for which nothing ran it."""

    activity: Activity
    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Timeline:
    seconds: float
    breaks: list[float]
    """Where the session stood still, and was taken up again."""
    spans: dict[str, list[Span]]
    """By lane ID."""
    critical_path: list[str]
    """The lanes whose work the end had to wait for, in turn."""


@dataclass(frozen=True, slots=True)
class LaneRow:
    id: str
    name: str
    parent: str | None
    depth: int
    forked_at: str
    status: str
    detail: str
    model: str | None
    locks: tuple[str, ...]
    files: list[str]
    usage: Usage
    cost: str


@dataclass(frozen=True, slots=True)
class Node:
    lane: str
    status: str
    """As this round left it."""
    task: str
    after: list[str]
    after_locks: list[str]
    """The lanes that it follows only because their claims overlap."""


@dataclass(frozen=True, slots=True)
class RoundGraph:
    op: str
    host: str
    cause: str
    brief: str
    nodes: list[Node]
    """In the order of their merges, so each comes after all that it follows."""


@dataclass(frozen=True, slots=True)
class Merge:
    op: str
    at: str
    lane: str
    rung: str | None
    """`None` where the lane was handed its conflicts, to try again."""
    files: int
    rungs: list[tuple[str, str]]
    conflicts: tuple[Conflict, ...]


@dataclass(frozen=True, slots=True)
class Check:
    """Its output is in the transcript of its lane."""

    op: str
    at: str
    lane: str
    command: str
    baseline: bool
    passed: bool
    seconds: float


@dataclass(frozen=True, slots=True)
class Overview:
    """The outcome is that of the session's latest job. Lanes, rounds and cost are of all its jobs."""

    session: str
    op: str
    started: str
    goal: str
    status: str
    applied: bool
    check_passed: bool | None
    answer: str
    detail: str
    """Why the job stopped short, if it did."""
    summary: str
    next_step: str
    tally: dict[str, int]
    """How many lanes have each status."""
    usage: Usage
    cost: str
    lanes: list[LaneRow]
    """The parent first, and each lane followed by its own."""
    rounds: list[RoundGraph]
    timeline: Timeline
    merges: list[Merge]
    checks: list[Check]
    audit: AuditResult | None


@dataclass(frozen=True, slots=True)
class Report:
    """The page opens on the overview alone, and unpacks the rest when it is asked for."""

    overview: Overview
    diffs: list[FileDiff]
    transcripts: dict[str, Transcript]
    """By lane ID."""
