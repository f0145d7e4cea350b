"""The lanes of a fan-out, live, and the screen that shows one lane's transcript."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from oplog import counted, listed, one_line
from orchestrator.tui.history import History
from orchestrator.tui.narrator import Narrator
from orchestrator.tui.painter import Painter, plain
from orchestrator.tui.status import Status, price, tokens
from orchestrator.views import LaneResult, Style, table

_KEYS = "Esc back · ↑ ↓ PgUp PgDn scroll · Ctrl-T in full"
_LOOKS: dict[str, tuple[str, Style]] = {
    "waiting": ("·", "dim"),
    "running": ("▸", "cyan"),
    "merged": ("✓", "green"),
    "unchanged": ("=", "yellow"),
    "skipped": ("-", "yellow"),
}


class Board(OptionList):
    def __init__(self) -> None:
        super().__init__(markup=False)
        self._ids: list[str] = []
        self._rows: list[Text] = []

    def show(self, status: Status) -> None:
        ids, rows = [lane.id for lane in status.lanes], _rows(status.lanes)
        self.display = bool(ids)
        self.set_class(not any(lane.status in ("waiting", "running") for lane in status.lanes), "ended")
        if ids != self._ids:
            self.set_options(map(Option, rows, ids))
            self.highlighted = 0 if ids else None
        else:
            for index, row in enumerate(rows):
                if row != self._rows[index]:
                    self.replace_option_prompt_at_index(index, row)
        if not self.has_focus:
            # With more lanes than rows, keep those at work in view.
            busy = next((index for index, lane in enumerate(status.lanes) if lane.status == "running"), 0)
            self.scroll_to(y=busy, animate=False)
        self._ids, self._rows = ids, rows
        self.border_title = plain(f" {counted(len(ids), 'lane')}: {status.tally()} · Ctrl-O to open one ")


class LaneScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss"),
        Binding("up", "scroll(-1)"),
        Binding("down", "scroll(1)"),
    ]

    def __init__(self, lane: LaneResult, narrator: Narrator, painter: Painter) -> None:
        super().__init__()
        self._lane = lane.id
        self._narrator = narrator
        self.history = History(painter)
        self._heading = Static(_rows([lane])[0], classes="heading")
        self._keys = Static(_KEYS, classes="keys")

    def compose(self) -> ComposeResult:
        yield self._heading
        yield self.history
        yield self._keys

    def on_mount(self) -> None:
        self._narrator.show_in(self.history)

    def on_unmount(self) -> None:
        self._narrator.show_in(None)

    def show(self, status: Status, *, is_asking: bool) -> None:
        self._keys.update(
            plain("? waiting for you · Esc back", "yellow") if is_asking else _KEYS, layout=False
        )
        for row in _rows([lane for lane in status.lanes if lane.id == self._lane]):
            self._heading.update(row, layout=False)

    def action_scroll(self, lines: int) -> None:
        self.history.scroll_relative(y=lines, animate=False)


def _rows(lanes: Sequence[LaneResult]) -> list[Text]:
    looks = [_LOOKS.get(lane.status, ("✗", "red")) for lane in lanes]
    cells = [
        (
            f"{mark} {lane.name}",
            lane.status,
            f"{tokens(lane.usage.input + lane.usage.output)} {price(lane.usage)}",
            counted(len(lane.files), "file"),
            one_line(lane.activity or lane.detail or listed(lane.files, 3), 100),
        )
        for lane, (mark, _) in zip(lanes, looks, strict=True)
    ]
    return [plain(row, style) for row, (_, style) in zip(table(cells), looks, strict=True)]
