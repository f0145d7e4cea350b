"""These classes are a report's data. The page's script reads it, and `pi report --json` prints it."""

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
    """The note says what the hunks do not show."""


@dataclass(frozen=True, slots=True)
class StepCall:
    tool: str
    arguments: list[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class TranscriptStep:
    """A step is one op, put into words."""

    id: str
    at: str
    kind: str
    headline: str
    failed: bool
    seconds: float
    reasoning: str
    body: str
    calls: list[StepCall]
    diffs: list[FileDiff]


@dataclass(frozen=True, slots=True)
class Transcript:
    task: str
    steps: list[TranscriptStep]
    diffs: list[FileDiff]
    """These diffs show the lane's work as a whole."""


@dataclass(frozen=True, slots=True)
class Span:
    """Times are in seconds from the session's start, leaving out the time when no process ran the session."""

    activity: Activity
    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Timeline:
    seconds: float
    breaks: list[float]
    """At each of these times the session stopped, and was later resumed."""
    spans: dict[str, list[Span]]
    """The keys are lane IDs."""
    critical_path: list[str]
    """The session's end had to wait for the work of these lanes, in this order."""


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
    """This is the lane's status when this round ended."""
    task: str
    after: list[str]
    after_locks: list[str]
    """The lane follows these lanes only because their locks overlap with its own."""


@dataclass(frozen=True, slots=True)
class RoundGraph:
    op: str
    host: str
    """This is the ID of the parent that opened the round."""
    cause: str
    brief: str
    nodes: list[Node]
    """The nodes are in merge order, so each comes after all its predecessors."""


@dataclass(frozen=True, slots=True)
class Merge:
    op: str
    at: str
    lane: str
    rung: str | None
    """This is `None` if the lane was given its conflicts to resolve."""
    files: int
    rungs: list[tuple[str, str]]
    conflicts: tuple[Conflict, ...]


@dataclass(frozen=True, slots=True)
class Check:
    """A check's output is in the transcript of its lane."""

    op: str
    at: str
    lane: str
    command: str
    baseline: bool
    passed: bool
    seconds: float


@dataclass(frozen=True, slots=True)
class Overview:
    """The outcome is that of the session's latest job. Lanes, rounds and cost cover all its jobs."""

    session: str
    op: str
    started: str
    goal: str
    status: str
    applied: bool
    check_passed: bool | None
    answer: str
    detail: str
    """If the job stopped short, this says why."""
    summary: str
    next_step: str
    tally: dict[str, int]
    """The tally counts the lanes that have each status."""
    usage: Usage
    cost: str
    lanes: list[LaneRow]
    """The parent comes first, and each lane is followed by its descendants."""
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
    """The keys are lane IDs."""
