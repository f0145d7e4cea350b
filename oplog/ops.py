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
    """This names the blob that lists the differences."""
    without: tuple[OsText, ...] = ()
    """These paths are left out: `pi plan` wrote them, and they are not part of the project."""
    branch: OsText | None = None
    """This is the ref that was checked out, or `HEAD` if none was. Format 1 did not record it."""


class Conflict(Value):
    path: OsText
    reason: Text


class BaseOp(Value):
    seq: int = 0
    id: str = ""
    lane: str
    at: str = ""

    @property
    def incidental(self) -> bool:
        """True if the op depends on faults or timing. Such ops are numbered apart, so the others keep their IDs."""
        return False


class IncidentalOp(BaseOp):
    @property
    def incidental(self) -> bool:
        return True


class Started(BaseOp):
    """The parent takes on a job, over a fresh snapshot. A session holds one job or several in turn."""

    kind: Literal["started"] = "started"
    job: str
    goal: Text
    base: Snapshot
    settings: Settings
    preamble: Preamble | None = None
    """This is `None` when the previous job's preamble still holds."""
    prompt: Text | None = None
    plan: Plan | None = None
    """A job that starts from a written plan has this in place of a `prompt`."""
    plan_file: OsText | None = None
    """A `plan` job writes its result to this file."""
    steps: tuple[Step, ...] | None = None
    """The parent runs these steps of a task file, and uses no model."""
    extensions: tuple[OsText, ...] = ()
    audit: Audit | None = None
    goes_on: bool = False
    """True if the job takes over the lanes and check of the previous job, which was not applied."""
    changes: tuple[Change, ...] = ()
    """This is the previous job's merged work, carried over."""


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
    """This is the request's output limit, if the budget lowered it."""


class Decided(BaseOp):
    """Extensions' hooks allowed, blocked or rewrote a lane's next tool call."""

    kind: Literal["decided"] = "decided"
    blocked: Text | None = None
    arguments: str | None = None
    """These arguments replace the ones that the model wrote."""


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
    """If the tool ran a command, this is its exit status."""
    saved_output: str | None = None
    """If the output was too long for the result, this names the blob that holds all of it."""
    dropped: dict[OsText, Text] | None = None
    """The command changed these paths in ways that cannot be delivered, each for the reason given."""
    setup_failed: bool | None = None
    findings: tuple[Finding, ...] | None = None
    rulings: tuple[Ruling, ...] | None = None
    seconds: float = 0


class Compacted(BaseOp):
    kind: Literal["compacted"] = "compacted"
    of: Literal["history", "fork", "inherited"] = "history"
    """`history` summarises the lane's own history, and `fork` the history that its child lanes inherit.

    `inherited` records that a child lane switched to that `fork` summary.
    """
    summary: Text = ""
    usage: Usage = Usage()
    model: str | None = None
    output_max: int | None = None
    abridged_to: int | None = None
    """The history was cut to this many characters, because the request for its summary did not fit."""
    overflowed_at: int | None = None
    """The server refused a request of about this many tokens as too long."""


class Ran(BaseOp):
    """A lane that has no model ran its command."""

    kind: Literal["ran"] = "ran"
    output: Text
    saved_output: str | None = None
    status: int | None
    dropped: dict[OsText, Text] | None = None
    objection: Text | None = None
    """If the command's changes were rolled back, this says why."""
    changes: tuple[Change, ...] = ()
    seconds: float = 0


class Planned(BaseOp):
    """A round of lanes opens. They fork from the tree as it is at this op."""

    kind: Literal["planned"] = "planned"
    plan: Plan
    cause: RoundCause = "plan"
    """In a retry, the lanes go on with the tasks that they have."""


class Forked(BaseOp):
    """A lane is given the tree that it works on."""

    kind: Literal["forked"] = "forked"
    onto: str | None = None
    """The lane starts from the tree of this predecessor or, without one, from the round's tree."""
    landed: bool = False
    """True if its predecessors conflict, so that it starts from the merged work as it was after `onto` merged."""
    moved: bool = False
    """True if the lane is being rebased onto the merged work, to resolve a conflict with it."""
    inherited: tuple[Change, ...] = ()
    """This is the work of the lane's other predecessors."""
    changes: tuple[Change, ...] = ()
    """This is the lane's own earlier work that has not merged."""
    conflicts: tuple[Conflict, ...] = ()
    """The earlier work conflicts here. In a text file, `changes` leave both sides between markers."""
    rungs: dict[OsText, Rung] = Field(default_factory=dict)
    findings: tuple[Finding, ...] | None = None
    """Each finding is a secret that was withheld from the lane's attached files."""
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
    failure: str | None = None
    """If a request to the model ended the lane, this is the cause, such as `overflow`."""
    plan: Plan | None = None
    """The parent of a `plan` job proposes this plan."""


class Merged(BaseOp):
    """A lane's work was merged into its parent's tree. If there are conflicts, none of it was."""

    kind: Literal["merged"] = "merged"
    rung: Rung
    """This is the highest rung that any of the lane's files needed."""
    rungs: dict[OsText, Rung] = Field(default_factory=dict)
    """This maps each file that git's merge did not settle to the rung that did."""
    changes: tuple[Change, ...] = ()
    """These changes were made to the parent's tree."""
    conflicts: tuple[Conflict, ...] = ()


class Checked(BaseOp):
    kind: Literal["checked"] = "checked"
    command: OsText
    """The command is logged as configured, before `{files}` is expanded."""
    tree: str
    baseline: bool = False
    """True if the check ran on the base, to tell old failures from new ones."""
    destination: Literal["working tree", "branch"] | None = None
    """If set, the check ran on the result as merged with the user's later work, on its way to this place."""
    status: int | None
    output: Text
    saved_output: str | None = None
    seconds: float = 0

    @property
    def incidental(self) -> bool:
        return self.baseline or self.destination is not None


class Applying(BaseOp):
    """A write to the user's files begins. This op is durable before the first of them is touched."""

    kind: Literal["applying"] = "applying"
    job: int = 0
    """This is the index, in the session, of the job that is being applied or undone."""
    undo: bool = False
    reverts: tuple[str, ...] = ()
    """These earlier `applying` ops are being taken back, whichever jobs they belong to."""
    changes: tuple[Change, ...]
    """These changes are being delivered, as they stand in the session's trees."""
    writes: tuple[Change, ...]
    """These are the same changes, merged with the user's edits since the job began."""
    drifted: bool = False
    """True if the user's files had changed since the job began."""
    branch: OsText | None = None
    permissions: dict[OsText, int] | None = None
    """These are the modes of the files and directories that it removes, and of those that it creates from them."""


class Applied(BaseOp):
    kind: Literal["applied"] = "applied"
    tree: str | None = None
    """After an apply, the user's files hold the tree with this ID."""
    aborted: Literal["failed", "undone"] | None = None
    """If set, the write was rolled back for this reason, and counts as never made."""


class Finished(BaseOp):
    kind: Literal["finished"] = "finished"
    problem: Text | None = None
    """If a result was ready but could not be delivered, this says why."""
    wrote: str | None = None
    """This is the content ID of the plan file. A later job replaces the file only if it still matches."""


class Began(IncidentalOp):
    """A command that could reach outside its lane is about to run. Without a result, its outcome is unknown."""

    kind: Literal["began"] = "began"


class Branched(IncidentalOp):
    """A session is forked from part of another. This op points at that part, and nothing is copied."""

    kind: Literal["branched"] = "branched"
    origin: str
    through: int
    """The origin's ops are inherited up to this `seq`."""
    further: dict[str, int] = Field(default_factory=dict)
    """These lanes' ops are inherited up to a later `seq`, since they do not depend on what was left out."""
    settings: Settings
    say: Text | None = None
    undone: bool | None = None
    """True if the origin later undid an apply, so that the user's files no longer hold what it inherits."""


class Steered(IncidentalOp):
    """The user sent a running lane `text` or, if there is none, stopped it."""

    kind: Literal["steered"] = "steered"
    request: str
    text: Text | None = None


class Reserved(IncidentalOp):
    """A request is about to be sent. If no reply or fault is logged for it, it is charged this `usage`."""

    kind: Literal["reserved"] = "reserved"
    usage: Usage


class Faulted(IncidentalOp):
    kind: Literal["faulted"] = "faulted"
    fault: Text
    usage: Usage
    """The failed request cost this much."""
    wait_s: float | None = None
    """The next attempt follows after this wait. `None` means that there is no next attempt."""


class Paused(IncidentalOp):
    kind: Literal["paused"] = "paused"
    reason: Text
    remedy: str = ""
    """With these command-line options, a replay can go on."""


class Resumed(IncidentalOp):
    kind: Literal["resumed"] = "resumed"
    settings: Settings | None = None
    """If the user changed the settings, these hold from here on."""
    recheck: bool | None = None
    """True if the job's failed check is to run again."""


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
    | Reserved
    | Faulted
    | Paused
    | Resumed,
    Field(discriminator="kind"),
]
KINDS: tuple[str, ...] = tuple(op.model_fields["kind"].default for op in get_args(get_args(Op)[0]))
