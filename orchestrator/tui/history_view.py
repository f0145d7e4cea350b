"""The history view renders its entries from the last one backwards, so that a long history costs nothing."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.segment import Segment
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip

from orchestrator.tui.entries import Answer, HistoryEntry
from orchestrator.tui.markdown import split_complete_blocks
from orchestrator.tui.renderer import EntryRenderer
from orchestrator.views import safe

SCREENS_AHEAD = 2
LONG_BLOCK = 4000
"""Highlighting more characters than this takes longer than a frame, so a longer block is redrawn in steps."""
REDRAW_STEP = 500


class HistoryView(ScrollView, can_focus=False):
    """The view shows the entries, then the reply that is streaming in, then at most one temporary entry."""

    ALLOW_SELECT = True

    def __init__(self, renderer: EntryRenderer) -> None:
        super().__init__()
        self.entries: list[HistoryEntry] = []
        self._entry_renderer = renderer
        self._unrendered = 0
        """This many entries at the start have not been rendered yet."""
        self._lines: list[Strip] = []
        self._done_blocks: list[str] = []
        self._done_lines: list[Strip] = []
        self._last_block = ""
        self._last_lines: list[Strip] = []
        self._temporary: HistoryEntry | None = None
        self._temporary_lines: list[Strip] = []
        self._width = 0
        self._following = True

    @property
    def text(self) -> str:
        """Return the text of every line that has been rendered."""
        return "\n".join(line.text.rstrip() for section in self._sections for line in section)

    def add(self, *entries: HistoryEntry) -> None:
        self.entries += entries
        self._lines += (line for entry in entries for line in self._lines_of(entry))
        self._update_size()

    def replace(self, entries: Sequence[HistoryEntry]) -> None:
        self.entries = list(entries)
        self.redraw()

    def stream(self, piece: str) -> None:
        # Only the last block is rendered again, or a long reply would get slower with every word.
        before = len(self._last_block)
        complete, self._last_block = split_complete_blocks(self._last_block + safe(piece))
        if complete:
            self._done_blocks.append(complete)
            self._done_lines += self._lines_of(Answer(complete))
        elif before > LONG_BLOCK and before // REDRAW_STEP == len(self._last_block) // REDRAW_STEP:
            return
        self._last_lines = self._lines_of(Answer(self._last_block)) if self._last_block else []
        self._update_size()

    def end_stream(self) -> None:
        self._done_blocks, self._done_lines, self._last_block, self._last_lines = [], [], "", []
        self._update_size()

    def show_temporary(self, entry: HistoryEntry | None) -> None:
        if entry != self._temporary:
            self._temporary, self._temporary_lines = entry, self._lines_of(entry)
            self._update_size()

    def follow(self) -> None:
        self._following = True
        self._update_size()

    def redraw(self) -> None:
        self._width = self.scrollable_content_region.width
        self._unrendered, self._lines = len(self.entries), []
        self._done_lines = [line for block in self._done_blocks for line in self._lines_of(Answer(block))]
        self._last_lines = self._lines_of(Answer(self._last_block)) if self._last_block else []
        self._temporary_lines = self._lines_of(self._temporary)
        self._render_earlier()
        self.follow()

    def on_resize(self) -> None:
        if self._width != self.scrollable_content_region.width:
            self.redraw()
        self._update_size()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._following = new_value >= self.max_scroll_y
        self.call_later(self._render_ahead_of_scroll)

    def render_line(self, y: int) -> Strip:
        index = place = y + self.scroll_offset.y
        line = Strip([])
        for section in self._sections:
            if 0 <= place < len(section):
                line = self._with_selection(section[place], index)
            place -= len(section)
        return (
            line.apply_style(self.rich_style)
            .apply_offsets(0, index)
            .crop_extend(0, self._width, self.rich_style)
        )

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        # The text is padded, because a mouse drag may begin below the last line.
        return selection.extract(self.text + "\n" * self.size.height).rstrip(), "\n"

    def selection_updated(self, selection: Selection | None) -> None:
        self.refresh()

    @property
    def _sections(self) -> tuple[list[Strip], ...]:
        return self._lines, self._done_lines, self._last_lines, self._temporary_lines

    def _lines_of(self, entry: HistoryEntry | None) -> list[Strip]:
        return self._entry_renderer.render(entry, self._width - 1) if entry and self._width else []

    def _render_earlier(self) -> int:
        earlier: list[Strip] = []
        while self._width and self._unrendered and len(earlier) < SCREENS_AHEAD * self.app.size.height:
            self._unrendered -= 1
            earlier[:0] = self._lines_of(self.entries[self._unrendered])
        self._lines[:0] = earlier
        return len(earlier)

    def _render_ahead_of_scroll(self) -> None:
        if self._unrendered and self.scroll_y < self.size.height:
            place = self.scroll_y + self._render_earlier()
            self._update_size()
            self.scroll_to(y=place, animate=False, immediate=True)

    def _update_size(self) -> None:
        following = self._following
        self.virtual_size = Size(self._width, sum(map(len, self._sections)))
        if following:
            self.scroll_to(y=self.max_scroll_y, animate=False, immediate=True, force=True)
        self.refresh()

    def _with_selection(self, line: Strip, index: int) -> Strip:
        span = self.text_selection and self.text_selection.get_span(index)
        if not span:
            return line
        start, end = cell_len(line.text[: span[0]]), cell_len(line.text[: None if span[1] < 0 else span[1]])
        style = self.screen.get_component_rich_style("screen--selection")
        return Strip([*line.crop(0, start), Segment(line.crop(start, end).text, style), *line.crop(end)])
