"""The main screen: the history, the lanes, the prompt and the status line."""

from collections.abc import Collection, Sequence
from pathlib import Path

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Static

from oplog import listed, one_line
from orchestrator.tui.board import Board, LaneScreen
from orchestrator.tui.entries import Question, Step
from orchestrator.tui.history import History
from orchestrator.tui.painter import Painter, plain
from orchestrator.tui.prompt import Prompt
from orchestrator.tui.relay import Update
from orchestrator.tui.status import Status, spinning

CHOICES_MAX = 30


class ConversationScreen(Screen[None]):
    AUTO_FOCUS = "Prompt"

    def __init__(self, painter: Painter, directory: Path, commands: Collection[str]) -> None:
        super().__init__()
        self.history = History(painter)
        self.board = Board()
        self.prompt = Prompt(directory, commands)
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

    def show(self, update: Update, doing: str, waiting: Sequence[str]) -> None:
        """`doing` is empty when the engine is at rest."""
        status, question = update.status, update.question
        check = Step("check", "cyan", update.check_output) if update.check_output else None
        self.history.show_for_now(question or check)
        self.board.show(status)
        if isinstance(self.app.screen, LaneScreen):
            self.app.screen.show(status, is_asking=question is not None)
        queued = [f"steering: {each}" for each in status.unheard] + [f"next: {each}" for each in waiting]
        _fill(self._queued, "\n".join(one_line(each, 200) for each in queued))
        self.prompt.placeholder = _invitation(question, doing)
        self.set_class(question is not None, "asking")
        if question:
            self._state = plain("? waiting for you", "yellow")
        else:
            self._state = spinning(status.activity or doing) if doing else plain("ready", "green")
        self._status = status
        self.on_resize()

    def hint(self, text: str) -> None:
        """Until the prompt next changes."""
        _fill(self._hint, text)

    def on_resize(self) -> None:
        self._status_line.update(self._status.line(self._state, self.app.size.width), layout=False)

    def on_prompt_ambiguous(self, event: Prompt.Ambiguous) -> None:
        self.hint(listed(event.choices, CHOICES_MAX))

    def on_text_area_changed(self) -> None:
        self.hint("")


def _fill(line: Static, text: str) -> None:
    line.display = bool(text)
    if line.content != (content := plain(text)):
        line.update(content)


def _invitation(question: Question | None, doing: str) -> str:
    # An answer takes Enter, so that a question which opens in mid-sentence is not answered by accident.
    if question and question.changes:
        return "y yes · n no · a yes to all changes in this sitting · then Enter"
    if question:
        return "y yes · n no · then Enter"
    return "Type to steer · Ctrl-C interrupts" if doing else ""
