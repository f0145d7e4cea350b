"""How a file's text is stored. It is taken off before a merge and put back after."""

from codecs import BOM_UTF8
from typing import NamedTuple, Self


class Envelope(NamedTuple):
    bom: bool
    crlf: bool
    """Whether every line ends so. Mixed endings are left as they are."""
    final_newline: bool

    @classmethod
    def of(cls, content: bytes) -> Self:
        crlf = 0 < content.count(b"\r\n") == content.count(b"\n")
        return cls(content.startswith(BOM_UTF8), crlf, content.endswith(b"\n") or not content)

    def open(self, content: bytes) -> bytes:
        text = content.removeprefix(BOM_UTF8)
        text = text.replace(b"\r\n", b"\n") if self.crlf else text
        return text if self.final_newline else text + b"\n"

    def close(self, text: bytes) -> bytes:
        text = text if self.final_newline else text.removesuffix(b"\n")
        text = text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") if self.crlf else text
        return BOM_UTF8 + text if self.bom else text
