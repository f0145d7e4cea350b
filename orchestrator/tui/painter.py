"""Entries as lines of styled text."""

import io
from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from lanes.contents import Contents
from lanes.diff import patch
from oplog import Change, PiError
from oplog.words import counted
from orchestrator.tui.entries import Answer, Entry, Note, Question, Said, Step
from orchestrator.tui.markdown import THEME, Markdown
from orchestrator.views import text as views
from orchestrator.views.text import clipped, safe

OUTPUT_LINES_MAX = 6
DIFF_LINES_MAX = 40
FILES_MAX = 12
LINE_CHARACTERS_MAX = 300

_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim cyan", "\\": "dim"}


def plain(text: str, style: views.Style = "plain") -> Text:
    """The way for any text to reach a widget, which would read a `str` as markup."""
    return Text(safe(text), "" if style == "plain" else style)


class Painter:
    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self.in_full = False
        self._console = Console(file=io.StringIO(), theme=THEME, markup=False, emoji=False, highlight=False)

    def paint(self, entry: Entry, width: int) -> list[Strip]:
        """With a blank line above it."""
        lines = [Strip([])]
        for mark, part in self._parts(entry):
            options = self._console.options.update_width(max(width - len(mark), 8))
            painted = self._console.render_lines(part, options, pad=False)
            margin = list(mark.render(self._console))
            while painted and not painted[0] and isinstance(part, Markdown):
                del painted[0]
            for line in painted:
                # Markdown decodes entities, so text that was safe going in may not be coming out.
                lines.append(Strip([*margin, *(Segment(safe(each.text), each.style) for each in line)]))
                margin = [Segment(" " * len(mark), Style())]
        return lines

    def _parts(self, entry: Entry) -> Iterator[tuple[Text, RenderableType]]:
        """Each with the mark in its margin."""
        match entry:
            case Said():
                yield _mark("❯ ", "bold blue"), plain(entry.text, "bold")
            case Answer():
                yield _mark("  "), Markdown(safe(entry.markdown))
            case Note():
                yield _mark("  "), plain(entry.text, entry.style)
            case Step():
                yield _mark("● ", entry.style), plain(entry.headline)
                if output := entry.output.strip("\n"):
                    yield _mark("    "), plain(output if self.in_full else _abridged(output), "dim")
                yield from self._diffs(entry.changes, in_full=self.in_full)
            case Question():
                if entry.subject:
                    yield _mark("  "), plain(entry.subject, "yellow")
                yield from self._diffs(entry.changes, in_full=True)
                yield _mark("? ", "bold yellow"), plain(entry.prompt, "bold")

    def _diffs(self, changes: tuple[Change, ...], *, in_full: bool) -> Iterator[tuple[Text, Text]]:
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
            yield _mark("    "), Text.assemble(name, (verb, "yellow"), *counts)
            kept = (
                lines if in_full else [clipped(each, LINE_CHARACTERS_MAX) for each in lines[:DIFF_LINES_MAX]]
            )
            for line in kept:
                # The sign goes in the margin, so that the rest of a long line cannot pass for another.
                sign, style = line[:1], _DIFF_STYLES.get(line[:1], "")
                signed = sign in ("+", "-", " ")
                yield _mark(f"    {sign * signed}", style), Text(safe(line[signed:]), style, tab_size=4)
            if len(lines) > len(kept):
                yield _mark("    "), plain(_more(len(lines) - len(kept), "more line"), "dim")
        if len(changes) > len(shown):
            yield _mark("    "), plain(_more(len(changes) - len(shown), "more file"), "dim")

    def _patch_lines(self, change: Change) -> list[str]:
        """Its hunks, and of its header only a change of mode."""
        text = patch([change], self.contents, binary=False).decode(errors="replace")
        header, start, hunks = text.replace("\r\n", "\n").partition("\n@@ ")
        notable = ("old mode", "new mode", "(binary)")
        kept = [line for line in header.split("\n") if line.startswith(notable)]
        return kept + (start + hunks).split("\n")[1:-1]


def _mark(text: str, style: str = "") -> Text:
    return Text.assemble((text, style))


def _abridged(output: str) -> str:
    """Its end, where a command says how it went."""
    lines = output.split("\n")
    kept = [clipped(line, LINE_CHARACTERS_MAX) for line in lines[-OUTPUT_LINES_MAX:]]
    hidden = len(lines) - len(kept)
    return "\n".join([_more(hidden, "earlier line"), *kept] if hidden else kept)


def _more(count: int, noun: str) -> str:
    return f"… {counted(count, noun)} (Ctrl-T)"
