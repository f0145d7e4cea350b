"""The renderer turns a history's entries into lines of styled text."""

import io
from collections.abc import Iterator
from itertools import dropwhile

from rich.cells import chop_cells
from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from lanes.files import Contents, patch
from oplog import Change, PiError, clipped, counted
from orchestrator.tui.entries import Action, Answer, HistoryEntry, Note, Question, UserMessage
from orchestrator.tui.markdown import THEME, Markdown
from orchestrator.views import safe
from orchestrator.views import text as views

OUTPUT_LINES_MAX = 6
DIFF_LINES_MAX = 40
FILES_MAX = 12
LINE_CHARACTERS_MAX = 300
WIDTH_MIN = 16

_INDENT = "    "
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim cyan", "\\": "dim"}


def plain(text: str, style: views.Style = "plain") -> Text:
    """Wrap text for a widget. All text must pass through here, because a widget reads a `str` as markup."""
    # The style is parsed here, since Textual would take a colour's name for the web colour, not the terminal's.
    return Text(safe(text), Style() if style == "plain" else Style.parse(style))


class EntryRenderer:
    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self.in_full = False
        self._console = Console(file=io.StringIO(), theme=THEME, markup=False, emoji=False, highlight=False)

    def render(self, entry: HistoryEntry, width: int) -> list[Strip]:
        """Return the entry's lines, after a blank one."""
        return [Strip([]), *self._lines(entry, max(width, WIDTH_MIN))]

    def _lines(self, entry: HistoryEntry, width: int) -> Iterator[Strip]:
        match entry:
            case UserMessage():
                yield from self._prose(plain(entry.text, "bold"), width, "❯ ", "bold blue")
            case Answer():
                lines = self._prose(Markdown(safe(entry.markdown)), width)
                yield from dropwhile(lambda line: line.text.isspace(), lines)
            case Note():
                yield from self._prose(plain(entry.text, entry.style), width)
            case Action():
                yield from self._prose(plain(entry.headline), width, "● ", entry.style)
                yield from self._output(entry.output, width)
                yield from self._diffs(entry.changes, width, in_full=self.in_full)
            case Question():
                if entry.subject:
                    yield from self._prose(plain(entry.subject, "yellow"), width)
                yield from self._diffs(entry.changes, width, in_full=True)
                yield from self._prose(plain(entry.prompt, "bold"), width, "? ", "bold yellow")

    def _prose(
        self, text: RenderableType, width: int, mark: str = "  ", style: str = "none"
    ) -> Iterator[Strip]:
        """Wrap text between words, and put `mark` in the margin of its first line."""
        margin = Segment(mark, Style.parse(style))
        options = self._console.options.update_width(width - len(mark))
        for line in self._console.render_lines(text, options, pad=False):
            # Markdown decodes entities, which may be control characters, so the text is escaped again.
            yield Strip([margin, *(Segment(safe(each.text), each.style) for each in line)])
            margin = Segment(" " * len(mark), Style())

    def _output(self, output: str, width: int) -> Iterator[Strip]:
        """Abridged output keeps its last lines, since that is where a command says how it went."""
        lines = output.strip("\n").split("\n") if output.strip() else []
        kept = lines if self.in_full else _clipped(lines[-OUTPUT_LINES_MAX:])
        yield from _omitted(len(lines) - len(kept), "earlier line", width)
        for line in kept:
            yield from _verbatim(line, width, "dim")

    def _diffs(self, changes: tuple[Change, ...], width: int, *, in_full: bool) -> Iterator[Strip]:
        shown = changes if in_full else changes[:FILES_MAX]
        for change in shown:
            try:
                lines = self._patch_lines(change)
            except PiError as damage:
                lines = [damage.message]
            added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
            name = plain(change.path.replace("\n", "\\n"), "bold")
            verb = "" if change.verb == "modified" else f" {change.verb}"
            counts = (f" +{added:,}", "green"), (f" -{removed:,}", "red")
            yield from self._prose(Text.assemble(name, (verb, "yellow"), *counts), width, _INDENT)
            kept = lines if in_full else _clipped(lines[:DIFF_LINES_MAX])
            for line in kept:
                sign = line[0] if line.startswith(("+", "-", " ")) else ""
                yield from _verbatim(line[len(sign) :], width, _DIFF_STYLES.get(line[:1], "none"), sign)
            yield from _omitted(len(lines) - len(kept), "more line", width)
        yield from _omitted(len(changes) - len(shown), "more file", width)

    def _patch_lines(self, change: Change) -> list[str]:
        """Return the patch's hunks, after any header lines that report a new mode or a binary file."""
        text = patch([change], self.contents, binary=False).decode(errors="replace")
        header, start, hunks = text.replace("\r\n", "\n").partition("\n@@ ")
        notable = ("old mode", "new mode", "(binary)")
        kept = [line for line in header.split("\n") if line.startswith(notable)]
        return kept + (start + hunks).split("\n")[1:-1]


def _verbatim(line: str, width: int, style: str, sign: str = "") -> Iterator[Strip]:
    """Wrap a line as it is. The diff's `sign` has its own column, so that a wrapped part cannot pass for a new line."""
    margin = _INDENT + sign
    for piece in chop_cells(safe(line).expandtabs(4), width - len(margin)) or [""]:
        yield Strip([Segment(margin + piece, Style.parse(style))])
        margin = " " * len(margin)


def _clipped(lines: list[str]) -> list[str]:
    return [clipped(line, LINE_CHARACTERS_MAX) for line in lines]


def _omitted(count: int, noun: str, width: int) -> Iterator[Strip]:
    if count:
        yield from _verbatim(f"… {counted(count, noun)} (Ctrl-T)", width, "dim")
