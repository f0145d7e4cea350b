"""This module normalizes a file's byte order mark and line endings for a merge, and restores them after."""

from codecs import BOM_UTF8
from typing import NamedTuple, Self


class TextFormat(NamedTuple):
    bom: bool
    crlf: bool
    """This is true only if every line ends in CRLF. Mixed endings are left as they are."""
    final_newline: bool

    @classmethod
    def of(cls, content: bytes) -> Self:
        crlf = 0 < content.count(b"\r\n") == content.count(b"\n")
        return cls(content.startswith(BOM_UTF8), crlf, content.endswith(b"\n") or not content)

    def normalize(self, content: bytes) -> bytes:
        text = content.removeprefix(BOM_UTF8)
        text = text.replace(b"\r\n", b"\n") if self.crlf else text
        return text if self.final_newline else text + b"\n"

    def restore(self, text: bytes) -> bytes:
        text = text if self.final_newline else text.removesuffix(b"\n")
        text = text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") if self.crlf else text
        return BOM_UTF8 + text if self.bom else text
