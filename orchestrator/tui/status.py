"""A status is the state of a conversation at one moment, as the bottom line and the board show it."""

import time
from dataclasses import dataclass, field

from rich.table import Table
from rich.text import Text

from oplog import Usage
from oplog.messages import total
from orchestrator.api import Lane
from orchestrator.api.conversation import Conversation
from orchestrator.tui.renderer import plain
from orchestrator.views import LaneResult, call_in_brief, price
from orchestrator.views.listings import lane_tree

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


@dataclass(frozen=True)
class Status:
    model: str | None = None
    mode: str = ""
    parent: str = ""
    """This is the ID of the lane that the user talks to."""
    usage: Usage = field(default_factory=Usage)
    context_tokens: int = 0
    activity: str = ""
    """While a turn runs, this says what the parent is doing."""
    steering: tuple[str, ...] = ()
    lanes: tuple[LaneResult, ...] = ()

    @classmethod
    def of(cls, conversation: Conversation, *, accepts_changes: bool) -> "Status":
        record, settings = conversation.record, conversation.settings
        mode = "accepting changes" if accepts_changes else settings.mode or "confirm"
        if record is None:
            return cls(settings.model, mode)
        state, parent = record.state, record.state.parent
        is_running = not (state.job.finished or state.job.paused)
        return cls(
            settings.model,
            mode,
            parent.id,
            total([usage for lane in state.lanes.values() for usage in lane.usages]),
            parent.dialogue.reported_tokens,
            _activity(parent) if is_running else "",
            parent.dialogue.inbox,
            tuple(LaneResult.of(record, lane) for lane in lane_tree(record)),
        )

    def line(self, state: Text, width: int) -> Table:
        """Lay out the bottom line. A narrow terminal drops the least important facts, which come last."""
        facts = [self.model or "no model", self.mode]
        if self.usage.input or self.usage.output:
            counts = f"↑{tokens(self.usage.input)} ↓{tokens(self.usage.output)}"
            facts[1:1] = counts, price(self.usage) or "price unknown"
            if self.context_tokens:
                facts.append(f"context {tokens(self.context_tokens)}")
        while len(facts) > 1 and len(" · ".join(facts)) > width - 22:
            facts.pop()
        line = Table.grid(expand=True, padding=(0, 0, 0, 1))
        line.add_column(ratio=1, no_wrap=True)
        line.add_column(no_wrap=True)
        line.add_row(state, plain(" · ".join(facts), "dim"))
        return line


def spinning(activity: str) -> Text:
    return plain(f"{SPINNER[int(time.monotonic() * 10) % len(SPINNER)]} {activity}", "cyan")


def tokens(count: int) -> str:
    return f"{count / 1e6:.2f}M" if count >= 1e6 else f"{count / 1e3:.1f}k" if count >= 1e3 else str(count)


def _activity(parent: Lane) -> str:
    if parent.round and not all(lane.settled for lane in parent.round.lanes.values()):
        return "waiting for lanes"
    if parent.dialogue.pending:
        return f"running {call_in_brief(parent.dialogue.pending[0])}"
    return "finishing" if parent.dialogue.final_reply else "thinking"
