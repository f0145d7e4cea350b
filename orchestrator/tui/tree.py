"""Choosing an earlier point of the conversation to go on from."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from oplog import Op, one_line, ops
from orchestrator.tui.painter import plain
from orchestrator.views import describe_op


class TreeScreen(Screen[str | None]):
    """Its result is the chosen op's ID."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss")]

    def __init__(self, points: Sequence[Op], calls_in_brief: Mapping[str, str]) -> None:
        super().__init__()
        self._points = points
        self._calls_in_brief = calls_in_brief

    def compose(self) -> ComposeResult:
        standing = _standing(self._points)
        options = [
            Option(_row(op, self._calls_in_brief, stands=op.id in standing), op.id) for op in self._points
        ]
        yield Static("Go to just after… Your files go with it, apart from your own edits.", classes="heading")
        yield OptionList(*options, markup=False)
        yield Static("↑ ↓ choose · Enter go there · Esc back", classes="keys")

    def on_mount(self) -> None:
        self.query_one(OptionList).action_last()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss(event.option_id)


def _standing(points: Sequence[Op]) -> set[str]:
    """Those that lead to the present. The others are on branches that were left."""
    standing, skipping_to = set[str](), None
    for op in reversed(points):
        if skipping_to in (None, op.id):
            standing.add(op.id)
            skipping_to = op.to if isinstance(op, ops.Rewound) else None
    return standing


def _row(op: Op, calls_in_brief: Mapping[str, str], *, stands: bool) -> Text:
    match op:
        case ops.Started(goal=text) | ops.Prompted(cause="user", text=text):
            mark = "❯"
        case ops.Replied():
            mark, text = " ", op.reply.text
        case ops.Performed():
            mark, text = "●", calls_in_brief[op.id]
        case ops.Prompted():
            mark, text = "·", op.text
        case _:
            mark, text = "·", f"{op.kind} {describe_op(op).headline}"
    words = f"{mark} {one_line(text, 200)}"
    shown = plain(words, "bold" if mark == "❯" else "plain") if stands else plain(f"  │ {words}", "dim")
    return Text.assemble(plain(f"{op.id}  ", "cyan"), shown)
