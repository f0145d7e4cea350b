"""What a change may have done to names, judged from its text. It errs towards "may", and never parses."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from lanes.merge.structure.scopes import words
from oplog import Change

_LISTS_NAMES = re.compile(
    rb"(?:from|import|(?:pub\S*\s+)?use)\b|export\s*(?:type\s*)?[{*]|(?:const|var|let|type)\s*[({\[]"
    rb"|module\.exports\s*=\s*\{"
)
"""Starts a statement in which any word may be a name that it brings in."""
_HOLDS_TOP_LEVEL = re.compile(rb"(?:try|except|if|elif|else|with)\b")
"""Starts a Python block, which is no scope."""
_STATIC = re.compile(rb"\s+(?:\w+\s+)*static\s")
_DECLARATION_HEAD = re.compile(rb"(?:pub\s*\([^)]*\))?[^(={]*")
_KEYWORDS = words(
    b"abstract as async class const crate declare def default enum export exports final fn from func function"
    b" import interface let mod module private protected pub public self static struct super trait type use var"
)
_NO_STATEMENT = b" \t\r\n)]}#/*"


@dataclass(frozen=True, eq=False)
class Edit:
    change: Change
    dropped: set[bytes]
    """Words that the file may no longer declare at its top level."""
    added: set[bytes]
    """The words of its new lines."""


def read_edit(change: Change, before: bytes, after: bytes) -> Edit:
    old_lines, new_lines = before.splitlines(), after.splitlines()
    old, new = Counter(old_lines), Counter(new_lines)
    gone = {line for line, count in old.items() if count > new.get(line, 0)}
    come = {line for line, count in new.items() if count > old.get(line, 0)}
    # A declaration that still begins in the same way still declares the same names.
    heads = set(_declaration_heads(old_lines, gone)).difference(_declaration_heads(new_lines, come))
    return Edit(change, words(b"\n".join(heads)) - _KEYWORDS, words(b"\n".join(come)))


def _declaration_heads(lines: list[bytes], wanted: set[bytes]) -> Iterator[bytes]:
    """Of those `wanted` lines that may declare at the top level, the part that may hold the name."""
    statement = b""
    for line in lines if wanted else ():
        is_outermost = line[:1] not in _NO_STATEMENT
        statement = line if is_outermost else statement
        if line not in wanted:
            continue
        if _LISTS_NAMES.match(statement):
            yield line
        elif is_outermost or _HOLDS_TOP_LEVEL.match(statement) or _STATIC.match(line):
            head = _DECLARATION_HEAD.match(line)
            yield head[0] if head and not _LISTS_NAMES.match(line.lstrip()) else line
