"""The /tree screen lets the user choose an earlier point of the conversation to go on from."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from oplog import Op, one_line, ops
from orchestrator.tui.renderer import plain
from orchestrator.views import describe_op


class TreeScreen(Screen[str | None]):
    """The screen's result is the chosen op's ID."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss")]

    def __init__(self, points: Sequence[Op], call_of_op: Mapping[str, str]) -> None:
        super().__init__()
        self._points = points
        self._call_of_op = call_of_op

    def compose(self) -> ComposeResult:
        current = _current_branch(self._points)
        options = [Option(_row(op, self._call_of_op, current=op.id in current), op.id) for op in self._points]
        yield Static("Go to just after… Your files go with it, apart from your own edits.", classes="heading")
        yield OptionList(*options, markup=False)
        yield Static("↑ ↓ choose · Enter go there · Esc back", classes="keys")

    def on_mount(self) -> None:
        self.query_one(OptionList).action_last()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss(event.option_id)


def _current_branch(points: Sequence[Op]) -> set[str]:
    """Return the IDs of the ops that lead to the present. The others are on branches that a rewind left."""
    current, skipping_to = set[str](), None
    for op in reversed(points):
        if skipping_to in (None, op.id):
            current.add(op.id)
            skipping_to = op.to if isinstance(op, ops.Rewound) else None
    return current


def _row(op: Op, call_of_op: Mapping[str, str], *, current: bool) -> Text:
    match op:
        case ops.Started(goal=text) | ops.Prompted(cause="user", text=text):
            mark = "❯"
        case ops.Replied():
            mark, text = " ", op.reply.text
        case ops.Performed():
            mark, text = "●", call_of_op[op.id]
        case ops.Prompted():
            mark, text = "·", op.text
        case _:
            mark, text = "·", f"{op.kind} {describe_op(op).headline}"
    words = f"{mark} {one_line(text, 200)}"
    shown = plain(words, "bold" if mark == "❯" else "plain") if current else plain(f"  │ {words}", "dim")
    return Text.assemble(plain(f"{op.id}  ", "cyan"), shown)
