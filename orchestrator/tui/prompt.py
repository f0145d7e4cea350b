"""The user types here. The input completes words, and recalls earlier messages."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widgets import TextArea

from orchestrator.tui.commands import COMMANDS
from orchestrator.tui.completion import complete
from orchestrator.views import safe


class PromptInput(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "submit"),
        Binding("shift+enter,alt+enter,ctrl+j", "new_line"),
        Binding("tab", "complete"),
    ]

    @dataclass
    class Submitted(Message):
        text: str

    @dataclass
    class SeveralMatches(Message):
        choices: tuple[str, ...]

    def __init__(self, directory: Path) -> None:
        super().__init__(compact=True, highlight_cursor_line=False)
        self.cursor_blink = False
        self._directory = directory
        self._sent: list[str] = []
        self._steps_back = 0
        self._unsent = ""

    def put(self, text: str) -> None:
        self.text = safe(text)
        self.move_cursor(self.document.end)

    async def _on_key(self, event: events.Key) -> None:
        # The binding is run here, since Textual runs it only after the key has bubbled up, when later characters
        # may be in. Over a slow link keys come in bursts, and a backspace would then delete the wrong character.
        bound = None if event.is_printable else self.screen.active_bindings.get(event.key)
        if bound and bound.node is self:
            event.stop()
            event.prevent_default()
            await self.run_action(bound.binding.action)

    async def _on_paste(self, event: events.Paste) -> None:
        # Terminals send a pasted line break as a carriage return.
        event.text = safe(event.text.replace("\r\n", "\n").replace("\r", "\n"))
        event.stop()

    def action_new_line(self) -> None:
        self.insert("\n")

    def action_complete(self) -> None:
        completion = complete(self.get_text_range((0, 0), self.cursor_location), self._directory, COMMANDS)
        if completion.addition:
            self.insert(completion.addition)
        if completion.choices:
            self.post_message(self.SeveralMatches(completion.choices))

    def action_cursor_up(self, select: bool = False) -> None:
        if not select and self.navigator.is_first_wrapped_line(self.cursor_location):
            self._recall(self._steps_back + 1)
        else:
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if not select and self.navigator.is_last_wrapped_line(self.cursor_location):
            self._recall(self._steps_back - 1)
        else:
            super().action_cursor_down(select)

    def remember(self, text: str) -> None:
        if self._sent[-1:] != [text]:
            self._sent.append(text)

    def action_submit(self) -> None:
        row, column = self.cursor_location
        if self.document[row][:column].endswith("\\"):
            self.replace("\n", (row, column - 1), (row, column))
        elif text := self.text.strip():
            self.post_message(self.Submitted(text))
            self._steps_back = 0
            self.clear()

    def _recall(self, steps_back: int) -> None:
        if not 0 <= steps_back <= len(self._sent):
            return
        if self._steps_back == 0:
            self._unsent = self.text
        self._steps_back = steps_back
        self.put(self._sent[-steps_back] if steps_back else self._unsent)
