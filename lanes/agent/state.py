"""What the log says of one lane. Nothing here touches the disk, the clock or the network."""

from dataclasses import dataclass, field
from typing import Literal

from lanes.agent.dialogue import Dialogue, summary_history
from lanes.files import Tree
from oplog import Change, NetChanges, Op, Usage, ops


@dataclass(eq=False)
class Progress:
    """What counts towards the lane's limits on turns and time."""

    turns: int = 0
    idle_turns: int = 0
    """This counts the replies since a call last changed a file or showed something new."""
    seconds: float = 0
    """Only the lane's own requests and commands count, and not its waiting for other lanes."""
    seen: set[int] = field(default_factory=set)
    """These are the hashes of the calls, with their results, since a file last changed."""

    def note_call(self, call_hash: int, *, changed_files: bool) -> None:
        if changed_files:
            self.seen.clear()
        if call_hash not in self.seen:
            self.seen.add(call_hash)
            self.idle_turns = 0


@dataclass(eq=False, kw_only=True)
class LaneState:
    id: str
    tree: Tree
    work: NetChanges = field(default_factory=NetChanges)
    """The lane has made these changes since it was given its tree."""
    dialogue: Dialogue = field(default_factory=Dialogue)
    progress: Progress = field(default_factory=Progress)
    usages: list[Usage] = field(default_factory=list)
    scratch: Literal["none", "kept", "lost"] = "none"
    """Scratch is what the lane's commands left outside its tree, such as installed packages."""
    ending: ops.Ended | None = None
    reserved: Usage | None = None
    """A request that may cost this much has been sent, and has no reply yet."""
    setup_failed: bool = False
    """True if the lane's last command did not run, because `setup` failed."""

    @property
    def start(self) -> Tree | None:
        """Return the tree that the lane was given, or `None` if that is the base."""
        return None

    def fold(self, op: Op) -> None:
        dialogue, progress = self.dialogue, self.progress
        match op:
            case ops.Replied():
                dialogue.add_reply(op)
                progress.turns += 1
                progress.idle_turns += 1
                progress.seconds += op.seconds
                self._charge(op.usage)
            case ops.Reserved():
                self.charge_cut_off_request()
                self.reserved = op.usage
            case ops.Performed(result=result):
                call = dialogue.pending[0]
                dialogue.add_result(result)
                progress.seconds += op.seconds
                progress.note_call(
                    hash((call.name, call.arguments, result.text)), changed_files=bool(op.changes)
                )
                self.change(op.changes)
                if op.status is not None:
                    self.scratch, self.setup_failed = "kept", bool(op.setup_failed)
            case ops.Prompted():
                dialogue.add_prompt(op.text)
                if op.cause == "user":
                    dialogue.inbox, progress.idle_turns = dialogue.inbox[1:], 0
            case ops.Faulted():
                self.usages.append(op.usage)
                # If the request is to be tried again, the reservation covers that attempt.
                self.reserved = None if op.wait_s is None else self.reserved
            case ops.Compacted():
                self._charge(op.usage)
                if op.of == "history":
                    dialogue.replace_with_summary(summary_history(op.summary), op)
            case ops.Decided():
                dialogue.decision = op
            case ops.Began():
                dialogue.outcome_unknown = True
            case ops.Ended():
                self.ending = op

    def change(self, changes: tuple[Change, ...]) -> None:
        if changes:
            self.tree = self.tree.apply(changes)
            self.work.add(changes)

    def reopen(self) -> None:
        """Let a lane that has ended work again, with its limits counted from zero."""
        self.ending, self.progress = None, Progress()
        # If the interrupted call is still pending, the model must be told that its outcome is unknown.
        self.dialogue.outcome_unknown &= bool(self.dialogue.pending)
        self.lose_scratch()

    def charge_cut_off_request(self) -> None:
        """Assume the worst of a request whose reply a crash cut off, since the provider may have billed it."""
        if self.reserved:
            self._charge(self.reserved)

    def _charge(self, usage: Usage) -> None:
        self.usages.append(usage)
        self.reserved = None

    def lose_scratch(self) -> None:
        if self.scratch == "kept":
            self.scratch = "lost"
