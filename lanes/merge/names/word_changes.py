"""This module guesses, without parsing, which names a change removes or uses. The guess may include extra names."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from lanes.merge.structure import words
from oplog import Change

_IMPORT_OR_NAME_LIST = re.compile(
    rb"(?:from|import|(?:pub\S*\s+)?use)\b|export\s*(?:type\s*)?[{*]|(?:const|var|let|type)\s*[({\[]"
    rb"|module\.exports\s*=\s*\{"
)
"""This pattern starts a statement in which any word may be a name that the statement binds."""
_UNSCOPED_BLOCK = re.compile(rb"(?:try|except|if|elif|else|with)\b")
"""This pattern starts a Python block that opens no scope, so its names are still top-level."""
_STATIC = re.compile(rb"\s+(?:\w+\s+)*static\s")
_DECLARATION_HEAD = re.compile(rb"(?:pub\s*\([^)]*\))?[^(={]*")
_KEYWORDS = words(
    b"abstract as async class const crate declare def default enum export exports final fn from func function"
    b" import interface let mod module private protected pub public self static struct super trait type use var"
)
_NOT_STATEMENT_START = b" \t\r\n)]}#/*"


@dataclass(frozen=True, eq=False)
class WordChanges:
    change: Change
    dropped: set[bytes]
    """The file may no longer declare these words at its top level."""
    added: set[bytes]
    """These words occur in the lines that the change adds."""


def word_changes(change: Change, before: bytes, after: bytes) -> WordChanges:
    old_lines, new_lines = before.splitlines(), after.splitlines()
    old, new = Counter(old_lines), Counter(new_lines)
    removed = {line for line, count in old.items() if count > new.get(line, 0)}
    added = {line for line, count in new.items() if count > old.get(line, 0)}
    # A declaration that still begins in the same way still declares the same names.
    heads = set(_declaration_heads(old_lines, removed)).difference(_declaration_heads(new_lines, added))
    return WordChanges(change, words(b"\n".join(heads)) - _KEYWORDS, words(b"\n".join(added)))


def _declaration_heads(lines: list[bytes], wanted: set[bytes]) -> Iterator[bytes]:
    """For each `wanted` line that may be a top-level declaration, yield the part that may hold the name."""
    if not wanted:
        return
    statement = b""
    for line in lines:
        is_outermost = line[:1] not in _NOT_STATEMENT_START
        statement = line if is_outermost else statement
        if line not in wanted:
            continue
        if _IMPORT_OR_NAME_LIST.match(statement):
            yield line
        elif is_outermost or _UNSCOPED_BLOCK.match(statement) or _STATIC.match(line):
            head = _DECLARATION_HEAD.match(line)
            yield head[0] if head and not _IMPORT_OR_NAME_LIST.match(line.lstrip()) else line
