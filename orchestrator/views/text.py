"""Text from models, files and commands stays text."""

import re
from collections.abc import Sequence
from typing import Literal

from oplog import storable

# Control characters but tab and line feed, and the marks that reorder a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


Style = Literal["plain", "bold", "dim", "red", "green", "yellow", "cyan"]


class Styled(str):
    """Text with a style beside it. There is no markup, so none can come from the text."""

    style: Style

    def __new__(cls, text: str, style: Style) -> "Styled":
        styled = super().__new__(cls, text)
        styled.style = style
        return styled


def safe(text: str) -> str:
    """Escape every character that a terminal would act on."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], storable(text).replace("\r\n", "\n"))


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[safe(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
