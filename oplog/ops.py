"""The operations. Each records what was said or decided, together with what it did to the files."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from oplog.audits import Audit, Finding, Ruling
from oplog.changes import Change
from oplog.messages import Preamble, Reply, ToolResult, Usage
from oplog.plans import Plan, Step
from oplog.settings import Settings
from oplog.values import OsText, Text, Value

RoundCause = Literal["plan", "retry", "repair", "review"]
Rung = Literal["git", "rule", "replay", "structure", "lane", "parent", "user", "conflicted"]
RUNGS: tuple[Rung, ...] = get_args(Rung)


class Snapshot(Value):
    """The user's working tree at one moment: a commit, and how the files differed from it."""

    id: str
    head: str | None = None
    manifest: str | None = None
    """The blob that lists the differences."""
    without: tuple[OsText, ...] = ()
    """Plans that `pi plan` wrote, which are not part of the project."""


class Conflict(Value):
    path: OsText
    reason: Text


class BaseOp(Value):
    seq: int = 0
    id: str = ""
    lane: str
    at: str = ""

    @property
    def aside(self) -> bool:
        """Whether it depends on faults or timing. Asides are numbered apart, so that steps keep their IDs."""
        return False


class Aside(BaseOp):
    @property
    def aside(self) -> bool:
        return True


class Started(BaseOp):
    """The parent takes on a job, over a fresh snapshot. A session holds one job or several in turn."""

    kind: Literal["started"] = "started"
    job: Literal["run", "plan", "fanout", "audit", "chat"]
    goal: Text
    base: Snapshot
    settings: Settings
    preamble: Preamble | None = None
    """Left out when it is that of the job before."""
    prompt: Text | None = None
    plan: Plan | None = None
    """A plan that stands in for the parent's model."""
    plan_file: OsText | None = None
    """Where a `plan` job is to put its result."""
    steps: tuple[Step, ...] | None = None
    """A task file's, which stand in for it too."""
    extensions: tuple[OsText, ...] = ()
    audit: Audit | None = None
    goes_on: bool = False
    """It takes over from a job that was not delivered."""
    changes: tuple[Change, ...] = ()
    """That job's merged work."""


class Prompted(BaseOp):
    kind: Literal["prompted"] = "prompted"
    cause: Literal["nudge", "check", "round", "user"] = "nudge"
    text: Text


class Replied(BaseOp):
    kind: Literal["replied"] = "replied"
    reply: Reply
    usage: Usage
    seconds: float = 0
    output_max: int | None = None
    """The request's output limit, where the budget had shrunk it."""


class Decided(BaseOp):
    """What extensions' hooks, and the user if they asked, made of a lane's next call."""

    kind: Literal["decided"] = "decided"
    blocked: Text | None = None
    arguments: str | None = None
    """In place of the model's."""


class Rewound(BaseOp):
    """The parent's history is again what it was just after the op `to`."""

    kind: Literal["rewound"] = "rewound"
    to: str


class Performed(BaseOp):
    """A tool's result and its file changes. Being one record, they happen together or not at all."""

    kind: Literal["performed"] = "performed"
    tool: str
    result: ToolResult
    changes: tuple[Change, ...] = ()
    status: int | None = None
    """A command's exit status."""
    findings: tuple[Finding, ...] | None = None
    rulings: tuple[Ruling, ...] | None = None
    seconds: float = 0


class Compacted(BaseOp):
    kind: Literal["compacted"] = "compacted"
    of: Literal["history", "fork", "inherited"] = "history"
    """The lane's own history; the one that its lanes fork from; or, in such a lane, the use of that summary."""
    summary: Text = ""
    usage: Usage = Usage()
    model: str | None = None
    output_max: int | None = None
    abridged_to: int | None = None
    """The characters that the history was cut to, where the request for its summary would not have fitted."""
    overflowed_at: int | None = None
    """The estimated size of a request that the server refused as too long."""


class Ran(BaseOp):
    """The command of a lane that has no model."""

    kind: Literal["ran"] = "ran"
    output: Text
    status: int | None
    objection: Text | None = None
    """Why its changes were rolled back."""
    changes: tuple[Change, ...] = ()
    seconds: float = 0


class Planned(BaseOp):
    """Opens a round of lanes. The lanes fork from the tree as it is at this op."""

    kind: Literal["planned"] = "planned"
    plan: Plan
    cause: RoundCause = "plan"
    """In a retry, the lanes go on with the tasks that they have."""


class Forked(BaseOp):
    """A lane takes its place on a tree."""

    kind: Literal["forked"] = "forked"
    onto: str | None = None
    """The name of the predecessor whose tree it starts from. Without one, it starts from the fork's."""
    landed: bool = False
    """Its predecessors conflict with each other, so it starts from the fold as `onto` left it."""
    moved: bool = False
    """Its work conflicts with the fold, so it is put on the fold as it is now, to resolve that."""
    inherited: tuple[Change, ...] = ()
    """The work of its other predecessors."""
    changes: tuple[Change, ...] = ()
    """Its own earlier work, where that has not been merged."""
    conflicts: tuple[Conflict, ...] = ()
    """Where that work does not fit. In a text file, `changes` leave both sides between markers."""
    rungs: dict[OsText, Rung] = Field(default_factory=dict)
    findings: tuple[Finding, ...] | None = None
    """The secrets that are withheld from the text that goes with its task."""
    prompt: Text | None = None


Reason = Literal[
    "answered",
    "planned",
    "turn limit",
    "deadline",
    "no progress",
    "refused",
    "error",
    "check failed",
    "skipped",
    "stopped",
]


class Ended(BaseOp):
    kind: Literal["ended"] = "ended"
    reason: Reason
    detail: Text = ""
    plan: Plan | None = None
    """What the parent of a `plan` job proposes."""


class Merged(BaseOp):
    """A lane's turn in the fold. With conflicts, none of its changes land."""

    kind: Literal["merged"] = "merged"
    rung: Rung
    """The highest that any of its files needed."""
    rungs: dict[OsText, Rung] = Field(default_factory=dict)
    """The files that git's merge did not settle, and what did."""
    changes: tuple[Change, ...] = ()
    """What it did to the parent's tree."""
    conflicts: tuple[Conflict, ...] = ()


class Checked(BaseOp):
    kind: Literal["checked"] = "checked"
    command: OsText
    """As configured, before `{files}` is expanded."""
    tree: str
    baseline: bool = False
    """It ran on the base, beside the work."""
    status: int | None
    output: Text
    seconds: float = 0

    @property
    def aside(self) -> bool:
        return self.baseline


class Applying(BaseOp):
    """The journal of a write to the user's files, durable before the first of them is touched."""

    kind: Literal["applying"] = "applying"
    job: int = 0
    """Which of the session's jobs it delivers or takes back, from 0."""
    undo: bool = False
    reverts: tuple[str, ...] = ()
    """The ops of this kind that it takes back one by one, whichever jobs they are of."""
    changes: tuple[Change, ...]
    """What is being delivered, in terms of the session's trees."""
    writes: tuple[Change, ...]
    """The same, merged with what the user has done meanwhile."""
    drifted: bool = False
    """The user's files were no longer the base, so the result is not the tree that was checked."""


class Applied(BaseOp):
    kind: Literal["applied"] = "applied"


class Finished(BaseOp):
    kind: Literal["finished"] = "finished"
    problem: Text | None = None
    """Why a result that was ready could not be delivered."""
    wrote: str | None = None
    """The content ID of the plan file, by which a later job knows that it may replace it."""


class Began(Aside):
    """A command that could reach outside its lane is about to run. Without a result, its outcome is unknown."""

    kind: Literal["began"] = "began"


class Branched(Aside):
    """The first op of a session that goes on from part of another. It points at that part, and copies nothing."""

    kind: Literal["branched"] = "branched"
    origin: str
    through: int
    """The origin's ops are inherited up to this `seq`."""
    further: dict[str, int] = Field(default_factory=dict)
    """And those of these lanes up to a later one, since they owe nothing to what was left out."""
    settings: Settings
    say: Text | None = None


class Steered(Aside):
    """The user has reached a lane from outside: with `text` for it to hear or, without any, to stop it."""

    kind: Literal["steered"] = "steered"
    request: str
    text: Text | None = None


class Faulted(Aside):
    kind: Literal["faulted"] = "faulted"
    fault: Text
    usage: Usage
    """What the attempt cost."""
    wait_s: float | None = None
    """Until the next attempt, if there is to be one."""


class Paused(Aside):
    kind: Literal["paused"] = "paused"
    reason: Text
    remedy: str = ""
    """The options with which a replay can go on."""


class Resumed(Aside):
    kind: Literal["resumed"] = "resumed"
    settings: Settings | None = None
    """From here on, where the user has changed them."""


Op = Annotated[
    Started
    | Prompted
    | Replied
    | Decided
    | Rewound
    | Performed
    | Compacted
    | Ran
    | Planned
    | Forked
    | Ended
    | Merged
    | Checked
    | Applying
    | Applied
    | Finished
    | Began
    | Branched
    | Steered
    | Faulted
    | Paused
    | Resumed,
    Field(discriminator="kind"),
]
KINDS: tuple[str, ...] = tuple(op.model_fields["kind"].default for op in get_args(get_args(Op)[0]))
