"""The board lists a fan-out's lanes as they run, and the lane screen shows one lane's transcript."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from oplog import counted, listed, one_line
from orchestrator.tui.history_view import HistoryView
from orchestrator.tui.lane_history import LaneHistory
from orchestrator.tui.renderer import EntryRenderer, plain
from orchestrator.tui.status import tokens
from orchestrator.views import LaneResult, Style, price, table, tally

_KEYS = "Esc back · ↑ ↓ PgUp PgDn scroll · Ctrl-T in full"
_STATUS_MARKS: dict[str, tuple[str, Style]] = {
    "waiting": ("·", "dim"),
    "running": ("▸", "cyan"),
    "merged": ("✓", "green"),
    "unchanged": ("=", "yellow"),
    "skipped": ("-", "yellow"),
}


class LaneBoard(OptionList):
    def show(self, lanes: Sequence[LaneResult]) -> None:
        ids, rows = [lane.id for lane in lanes], _rows(lanes)
        self.display = bool(ids)
        self.set_class(not any(lane.status in ("waiting", "running") for lane in lanes), "ended")
        if ids != [option.id for option in self.options]:
            self.set_options(map(Option, rows, ids))
            self.highlighted = 0 if ids else None
        for index, row in enumerate(rows):
            if row != self.options[index].prompt:
                self.replace_option_prompt_at_index(index, row)
        if not self.has_focus:
            # There may be more lanes than rows, so the board scrolls to the first lane that is running.
            first = next((index for index, lane in enumerate(lanes) if lane.status == "running"), 0)
            self.scroll_to(y=first, animate=False)
        self.border_title = plain(f" {tally(lanes)} · Ctrl-O to open one ")


class LaneScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss"),
        Binding("up", "scroll(-1)"),
        Binding("down", "scroll(1)"),
    ]

    def __init__(self, lane: LaneResult, history: LaneHistory, renderer: EntryRenderer) -> None:
        super().__init__()
        self._lane = lane.id
        self._lane_history = history
        self.history = HistoryView(renderer)
        self._heading = Static(_rows([lane])[0], classes="heading")
        self._keys = Static(_KEYS, classes="keys")

    def compose(self) -> ComposeResult:
        yield self._heading
        yield self.history
        yield self._keys

    def on_mount(self) -> None:
        self._lane_history.show_in(self.history)

    def on_unmount(self) -> None:
        self._lane_history.show_in(None)

    def show(self, lanes: Sequence[LaneResult], *, is_asking: bool) -> None:
        keys = plain("? waiting for you · Esc back", "yellow") if is_asking else _KEYS
        self._keys.update(keys, layout=False)
        for row in _rows([lane for lane in lanes if lane.id == self._lane]):
            self._heading.update(row, layout=False)

    def action_scroll(self, lines: int) -> None:
        self.history.scroll_relative(y=lines, animate=False)


def _rows(lanes: Sequence[LaneResult]) -> list[Text]:
    marks = [_STATUS_MARKS.get(lane.status, ("✗", "red")) for lane in lanes]
    cells = [
        (
            f"{mark} {lane.name}",
            lane.status,
            f"{tokens(lane.usage.input + lane.usage.output)} {price(lane.usage)}",
            counted(len(lane.files), "file"),
            one_line(lane.activity or lane.detail or listed(lane.files, 3), 100),
        )
        for lane, (mark, _) in zip(lanes, marks, strict=True)
    ]
    return [plain(row, style) for row, (_, style) in zip(table(cells), marks, strict=True)]
