"""The application, and what its keys do."""

import asyncio
from signal import Signals
from typing import ClassVar

from textual.app import App
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import OptionList

from orchestrator.tui.board import LaneScreen
from orchestrator.tui.engine import Engine
from orchestrator.tui.history import History
from orchestrator.tui.prompt import Prompt
from orchestrator.tui.sitting import Sitting


class PiApp(App[None]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c", "interrupt", priority=True),
        Binding("ctrl+d", "leave", priority=True),
        Binding("ctrl+r", "undo", priority=True),
        Binding("ctrl+l", "clear", priority=True),
        Binding("ctrl+o", "lanes", priority=True),
        Binding("ctrl+t", "in_full", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
        Binding("escape", "to_prompt"),
    ]

    def __init__(self, engine: Engine, leave_on: tuple[Signals, ...] = ()) -> None:
        super().__init__()
        self.theme = "ansi-dark"
        self._engine = engine
        self._leave_on = leave_on
        self._warned_of_leaving = False

    def get_default_screen(self) -> Screen[None]:
        self.sitting = Sitting(self._engine)
        self.view = self.sitting.view
        return self.view

    async def on_mount(self) -> None:
        for number in self._leave_on:
            asyncio.get_running_loop().add_signal_handler(number, self.exit, None, 128 + number)
        await self.sitting.open()

    async def on_prompt_submitted(self, event: Prompt.Submitted) -> None:
        await self.sitting.submit(event.text)

    def on_text_area_changed(self) -> None:
        self._warned_of_leaving = False

    def on_text_selected(self) -> None:
        if text := self.screen.get_selected_text():
            self.copy_to_clipboard(text)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        for lane in self.sitting.status.lanes:
            if lane.id == event.option_id:
                self.push_screen(LaneScreen(lane, self.sitting.narrators[lane.id], self.sitting.painter))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """A key that has no use here is left to the widget that has the focus."""
        match action:
            case "leave":
                return not self.view.prompt.text
            case "undo" | "clear" | "lanes":
                return self.screen is self.view
            case "page":
                return not isinstance(self.focused, OptionList)
            case _:
                return True

    def action_interrupt(self) -> None:
        if self.screen is not self.view:
            self.screen.dismiss()
        elif self.sitting.busy:
            self.sitting.interrupt()
        elif self.view.prompt.text:
            self.view.prompt.clear()
        elif self._warned_of_leaving:
            self.exit()
        else:
            self._warned_of_leaving = True
            self.view.hint("Ctrl-C again quits.")

    def action_leave(self) -> None:
        self.exit()

    def action_undo(self) -> None:
        if self.sitting.busy:
            # Waiting its turn, it would undo some later change than the one that the user is looking at.
            self.view.hint("A turn is running. Interrupt it with Ctrl-C, then undo.")
        else:
            self.view.history.follow()
            self.sitting.enqueue("/undo")

    def action_clear(self) -> None:
        self.view.history.replace([])

    def action_lanes(self) -> None:
        if self.view.board.has_focus:
            self.action_to_prompt()
        elif self.view.board.display:
            self.view.set_focus(self.view.board)
        else:
            self.view.hint("There are no lanes. /fanout GOAL starts some.")

    def action_to_prompt(self) -> None:
        self.view.set_focus(self.view.prompt)

    def action_in_full(self) -> None:
        self.sitting.painter.in_full ^= True
        for screen in self.screen_stack:
            for history in screen.query(History):
                history.repaint()

    def action_page(self, direction: int) -> None:
        history = self.screen.query_one(History)
        history.scroll_relative(y=direction * max(1, history.size.height - 2), animate=False, immediate=True)
