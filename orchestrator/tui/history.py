"""A scrollable history. It paints from its end backwards, so that its length costs nothing."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.segment import Segment
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip

from orchestrator.tui.entries import Answer, Entry
from orchestrator.tui.markdown import split_settled
from orchestrator.tui.painter import Painter
from orchestrator.views import safe

SCREENS_AHEAD = 2
LONG_BLOCK = 4000
"""In characters. Highlighting more takes longer than a frame, so such a block grows in steps."""
LONG_BLOCK_STEP = 500


class History(ScrollView, can_focus=False):
    """Entries that stay, then the reply that is arriving, then an entry that is only there for now."""

    ALLOW_SELECT = True

    def __init__(self, painter: Painter) -> None:
        super().__init__()
        self.entries: list[Entry] = []
        self._painter = painter
        self._unpainted = 0
        """How many entries, from the first, have no lines yet."""
        self._lines: list[Strip] = []
        self._settled: list[str] = []
        self._settled_lines: list[Strip] = []
        self._draft = ""
        self._draft_lines: list[Strip] = []
        self._passing: Entry | None = None
        self._passing_lines: list[Strip] = []
        self._width = 0
        self._following = True

    @property
    def text(self) -> str:
        """All that has been painted."""
        return "\n".join(line.text.rstrip() for section in self._sections for line in section)

    def add(self, *entries: Entry) -> None:
        self.entries += entries
        self._lines += (line for entry in entries for line in self._paint(entry))
        self._fit()

    def replace(self, entries: Sequence[Entry]) -> None:
        self.entries = list(entries)
        self.repaint()

    def stream(self, piece: str) -> None:
        # Only the last block is painted again, or a long reply would get slower with every word.
        before = len(self._draft)
        settled, self._draft = split_settled(self._draft + safe(piece))
        if settled:
            self._settled.append(settled)
            self._settled_lines += self._paint(Answer(settled))
        elif before > LONG_BLOCK and before // LONG_BLOCK_STEP == len(self._draft) // LONG_BLOCK_STEP:
            return
        self._draft_lines = self._paint(Answer(self._draft)) if self._draft else []
        self._fit()

    def end_stream(self) -> None:
        self._settled, self._settled_lines, self._draft, self._draft_lines = [], [], "", []
        self._fit()

    def show_for_now(self, entry: Entry | None) -> None:
        if entry != self._passing:
            self._passing, self._passing_lines = entry, self._paint(entry) if entry else []
            self._fit()

    def follow(self) -> None:
        self._following = True
        self._fit()

    def repaint(self) -> None:
        self._width = self.scrollable_content_region.width
        self._unpainted, self._lines = len(self.entries), []
        self._settled_lines = [line for block in self._settled for line in self._paint(Answer(block))]
        self._draft_lines = self._paint(Answer(self._draft)) if self._draft else []
        self._passing_lines = self._paint(self._passing) if self._passing else []
        self._paint_earlier()
        self.follow()

    def on_resize(self) -> None:
        if self._width != self.scrollable_content_region.width:
            self.repaint()
        self._fit()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._following = new_value >= self.max_scroll_y
        self.call_later(self._keep_ahead)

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
        # A drag may begin below the last line.
        return selection.extract(self.text + "\n" * self.size.height).rstrip(), "\n"

    def selection_updated(self, selection: Selection | None) -> None:
        self.refresh()

    @property
    def _sections(self) -> tuple[list[Strip], ...]:
        return self._lines, self._settled_lines, self._draft_lines, self._passing_lines

    def _paint(self, entry: Entry) -> list[Strip]:
        return self._painter.paint(entry, self._width - 1) if self._width else []

    def _paint_earlier(self) -> int:
        earlier: list[Strip] = []
        while self._width and self._unpainted and len(earlier) < SCREENS_AHEAD * self.app.size.height:
            self._unpainted -= 1
            earlier[:0] = self._paint(self.entries[self._unpainted])
        self._lines[:0] = earlier
        return len(earlier)

    def _keep_ahead(self) -> None:
        if self._unpainted and self.scroll_y < self.size.height:
            place = self.scroll_y + self._paint_earlier()
            self._fit()
            self.scroll_to(y=place, animate=False, immediate=True)

    def _fit(self) -> None:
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
