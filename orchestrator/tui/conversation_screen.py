"""The main screen holds the history, the board of lanes, the prompt and the status line."""

from collections.abc import Sequence
from pathlib import Path

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Static

from oplog import listed, one_line
from orchestrator.tui.board import LaneBoard, LaneScreen
from orchestrator.tui.entries import Action, Question
from orchestrator.tui.event_buffer import Update
from orchestrator.tui.history_view import HistoryView
from orchestrator.tui.prompt import PromptInput
from orchestrator.tui.renderer import EntryRenderer, plain
from orchestrator.tui.status import Status, spinning

CHOICES_MAX = 30


class ConversationScreen(Screen[None]):
    AUTO_FOCUS = "PromptInput"

    def __init__(self, renderer: EntryRenderer, directory: Path) -> None:
        super().__init__()
        self.history = HistoryView(renderer)
        self.board = LaneBoard(markup=False)
        self.prompt = PromptInput(directory)
        self._queued = Static(id="queued")
        self._hint = Static(id="hint")
        self._status_line = Static(id="status")
        self._status, self._state = Status(), Text()

    def compose(self) -> ComposeResult:
        yield self.history
        yield self.board
        yield self._queued
        with Horizontal(id="entry"):
            yield Static("❯", id="mark")
            yield self.prompt
        yield self._hint
        yield self._status_line

    def show(self, update: Update, activity: str, queue: Sequence[str]) -> None:
        """Bring the screen up to date. `activity` is empty while the engine is idle."""
        status, question = update.status, update.question
        check = Action("check", "cyan", update.check_output) if update.check_output else None
        self.history.show_temporary(question or check)
        self.board.show(status.lanes)
        if isinstance(self.app.screen, LaneScreen):
            self.app.screen.show(status.lanes, is_asking=question is not None)
        queued = [f"steering: {each}" for each in status.steering] + [f"next: {each}" for each in queue]
        _show_text(self._queued, "\n".join(one_line(each, 200) for each in queued))
        self.prompt.placeholder = _placeholder(question, activity)
        self.set_class(question is not None, "asking")
        if question:
            self._state = plain("? waiting for you", "yellow")
        else:
            self._state = spinning(status.activity or activity) if activity else plain("ready", "green")
        self._status = status
        self.on_resize()

    def hint(self, text: str) -> None:
        """Show a hint until the text in the prompt next changes."""
        _show_text(self._hint, text)

    def on_resize(self) -> None:
        self._status_line.update(self._status.line(self._state, self.app.size.width), layout=False)

    def on_prompt_input_several_matches(self, event: PromptInput.SeveralMatches) -> None:
        self.hint(listed(event.choices, CHOICES_MAX))

    def on_text_area_changed(self) -> None:
        self.hint("")


def _show_text(line: Static, text: str) -> None:
    line.display = bool(text)
    if line.content != (content := plain(text)):
        line.update(content)


def _placeholder(question: Question | None, activity: str) -> str:
    # An answer takes Enter, so that a question which opens in mid-sentence is not answered by accident.
    if question and question.changes:
        return "y yes · n no · a yes to all changes until you quit · then Enter"
    if question:
        return "y yes · n no · then Enter"
    return "Type to steer · Ctrl-C interrupts" if activity else ""
