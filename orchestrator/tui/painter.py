"""Entries as lines of styled text."""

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
from orchestrator.tui.entries import Answer, Entry, Note, Question, Said, Step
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
    """The way for any text to reach a widget, which would read a `str` as markup."""
    # Parsed here: Textual would take the name of a colour for the web's, not the terminal's.
    return Text(safe(text), Style() if style == "plain" else Style.parse(style))


class Painter:
    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self.in_full = False
        self._console = Console(file=io.StringIO(), theme=THEME, markup=False, emoji=False, highlight=False)

    def paint(self, entry: Entry, width: int) -> list[Strip]:
        """With a blank line above it."""
        return [Strip([]), *self._lines(entry, max(width, WIDTH_MIN))]

    def _lines(self, entry: Entry, width: int) -> Iterator[Strip]:
        match entry:
            case Said():
                yield from self._prose(plain(entry.text, "bold"), width, "❯ ", "bold blue")
            case Answer():
                lines = self._prose(Markdown(safe(entry.markdown)), width)
                yield from dropwhile(lambda line: line.text.isspace(), lines)
            case Note():
                yield from self._prose(plain(entry.text, entry.style), width)
            case Step():
                yield from self._prose(plain(entry.headline), width, "● ", entry.style)
                output = entry.output.strip("\n").split("\n") if entry.output.strip() else []
                for line in output if self.in_full else _abridged(output):
                    yield from _verbatim(line, width, "dim")
                yield from self._diffs(entry.changes, width, in_full=self.in_full)
            case Question():
                if entry.subject:
                    yield from self._prose(plain(entry.subject, "yellow"), width)
                yield from self._diffs(entry.changes, width, in_full=True)
                yield from self._prose(plain(entry.prompt, "bold"), width, "? ", "bold yellow")

    def _prose(
        self, text: RenderableType, width: int, mark: str = "  ", style: str = "none"
    ) -> Iterator[Strip]:
        """Wrapped between words, with `mark` in the margin of its first line."""
        margin = Segment(mark, Style.parse(style))
        options = self._console.options.update_width(width - len(mark))
        for line in self._console.render_lines(text, options, pad=False):
            # Markdown decodes entities, so text that was safe going in may not be coming out.
            yield Strip([margin, *(Segment(safe(each.text), each.style) for each in line)])
            margin = Segment(" " * len(mark), Style())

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
            kept = (
                lines if in_full else [clipped(each, LINE_CHARACTERS_MAX) for each in lines[:DIFF_LINES_MAX]]
            )
            for line in kept:
                sign = line[0] if line.startswith(("+", "-", " ")) else ""
                yield from _verbatim(line[len(sign) :], width, _DIFF_STYLES.get(line[:1], "none"), sign)
            if len(lines) > len(kept):
                yield from _verbatim(_more(len(lines) - len(kept), "more line"), width, "dim")
        if len(changes) > len(shown):
            yield from _verbatim(_more(len(changes) - len(shown), "more file"), width, "dim")

    def _patch_lines(self, change: Change) -> list[str]:
        """Its hunks, and of its header only a change of mode."""
        text = patch([change], self.contents, binary=False).decode(errors="replace")
        header, start, hunks = text.replace("\r\n", "\n").partition("\n@@ ")
        notable = ("old mode", "new mode", "(binary)")
        kept = [line for line in header.split("\n") if line.startswith(notable)]
        return kept + (start + hunks).split("\n")[1:-1]


def _verbatim(line: str, width: int, style: str, sign: str = "") -> Iterator[Strip]:
    """The `sign` has a column to itself, so that the rest of a long line cannot pass for another."""
    margin = _INDENT + sign
    for piece in chop_cells(safe(line).expandtabs(4), width - len(margin)) or [""]:
        yield Strip([Segment(margin + piece, Style.parse(style))])
        margin = " " * len(margin)


def _abridged(lines: list[str]) -> list[str]:
    """Their end, where a command says how it went."""
    kept = [clipped(line, LINE_CHARACTERS_MAX) for line in lines[-OUTPUT_LINES_MAX:]]
    hidden = len(lines) - len(kept)
    return [_more(hidden, "earlier line"), *kept] if hidden else kept


def _more(count: int, noun: str) -> str:
    return f"… {counted(count, noun)} (Ctrl-T)"
