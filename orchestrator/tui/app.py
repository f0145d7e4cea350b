"""The Textual application binds the keys that work on every screen."""

import asyncio
from signal import Signals
from typing import ClassVar

from textual.app import App
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import OptionList

from orchestrator.tui.board import LaneScreen
from orchestrator.tui.controller import Controller
from orchestrator.tui.engine_thread import EngineThread
from orchestrator.tui.history_view import HistoryView
from orchestrator.tui.prompt import PromptInput


class PiApp(App[None]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c", "interrupt", priority=True),
        Binding("ctrl+d", "leave", priority=True),
        Binding("ctrl+r", "undo", priority=True),
        Binding("ctrl+l", "clear", priority=True),
        Binding("ctrl+o", "lanes", priority=True),
        Binding("ctrl+t", "toggle_in_full", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
        Binding("escape", "focus_prompt"),
    ]

    def __init__(self, engine: EngineThread, exit_signals: tuple[Signals, ...] = ()) -> None:
        super().__init__()
        self.theme = "ansi-dark"
        self._engine = engine
        self._exit_signals = exit_signals
        self._next_ctrl_c_quits = False

    def get_default_screen(self) -> Screen[None]:
        self.controller = Controller(self._engine)
        self.view = self.controller.view
        return self.view

    async def on_mount(self) -> None:
        for number in self._exit_signals:
            asyncio.get_running_loop().add_signal_handler(number, self.exit, None, 128 + number)
        await self.controller.open()

    async def on_prompt_input_submitted(self, event: PromptInput.Submitted) -> None:
        await self.controller.submit(event.text)

    def on_text_area_changed(self) -> None:
        self._next_ctrl_c_quits = False

    def on_text_selected(self) -> None:
        if text := self.screen.get_selected_text():
            self.copy_to_clipboard(text)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        for lane in self.controller.status.lanes:
            if lane.id == event.option_id:
                self.push_screen(
                    LaneScreen(lane, self.controller.histories[lane.id], self.controller.renderer)
                )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Return false for a key that has no use at the moment, so that the focused widget gets it."""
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
        elif self.controller.busy:
            self.controller.interrupt()
        elif self.view.prompt.text:
            self.view.prompt.clear()
        elif self._next_ctrl_c_quits:
            self.exit()
        else:
            self._next_ctrl_c_quits = True
            self.view.hint("Ctrl-C again quits.")

    def action_leave(self) -> None:
        self.exit()

    def action_undo(self) -> None:
        if self.controller.busy:
            # A queued undo would take back a later change than the one that the user is looking at.
            self.view.hint("A turn is running. Interrupt it with Ctrl-C, then undo.")
        else:
            self.view.history.follow()
            self.controller.enqueue("/undo")

    def action_clear(self) -> None:
        self.view.history.replace([])

    def action_lanes(self) -> None:
        if self.view.board.has_focus:
            self.action_focus_prompt()
        elif self.view.board.display:
            self.view.set_focus(self.view.board)
        else:
            self.view.hint("There are no lanes. /fanout GOAL starts some.")

    def action_focus_prompt(self) -> None:
        self.view.set_focus(self.view.prompt)

    def action_toggle_in_full(self) -> None:
        self.controller.renderer.in_full = not self.controller.renderer.in_full
        for screen in self.screen_stack:
            for history in screen.query(HistoryView):
                history.redraw()

    def action_page(self, direction: int) -> None:
        history = self.screen.query_one(HistoryView)
        history.scroll_relative(y=direction * max(1, history.size.height - 2), animate=False, immediate=True)
