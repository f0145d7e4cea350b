"""These checks look at a whole merged file, for faults that no single node shows."""

import re
from collections import Counter
from itertools import pairwise

from lanes.merge.structure.scopes import name_usage, words
from lanes.merge.structure.syntax import ParsedFile
from lanes.merge.structure.three_way import Contradiction

_SELF = frozenset(("self", "this", "cls", "Self"))
_REPLACEMENTS_MIN = 3


def check_file(merged: ParsedFile, base: ParsedFile, ours: ParsedFile, theirs: ParsedFile) -> None:
    if merged.root.has_error:
        raise Contradiction("the result does not parse")
    _check_moves(*(_lines(each.text) for each in (merged, base, ours, theirs)))
    if merged.grammar.binds:
        _check_uses(merged, base, ours, theirs)
        _check_global_replacements(base.text, ours.text, theirs.text)
    # If the strict parser rejects a side, as it may another language version, only tree-sitter judges.
    if not _is_valid(merged) and _is_valid(ours) and _is_valid(theirs):
        raise Contradiction("the result is not valid")


def _is_valid(document: ParsedFile) -> bool:
    try:
        if document.grammar.validate:
            document.grammar.validate(document.text)
    except (SyntaxError, ValueError):
        return False
    return True


def _lines(text: bytes) -> Counter[bytes]:
    return Counter(line.strip(b" \t\r,") for line in text.split(b"\n"))


def _check_moves(
    merged: Counter[bytes], base: Counter[bytes], ours: Counter[bytes], theirs: Counter[bytes]
) -> None:
    """Reject a deleted line that is back, or a doubled one: a merge by lines takes a move for an addition."""
    for line, count in base.items():
        expected = max(min(ours[line], theirs[line]), ours[line] + theirs[line] - count)
        if merged[line] > expected and words(line):
            raise Contradiction("one moved what the other deleted or moved")


def _check_uses(merged: ParsedFile, base: ParsedFile, ours: ParsedFile, theirs: ParsedFile) -> None:
    base_lines = set(base.text.splitlines())
    for remover, user in ((ours, theirs), (theirs, ours)):
        removed = words(b"\n".join(base_lines.difference(remover.text.splitlines())))
        added = words(b"\n".join(set(user.text.splitlines()) - base_lines))
        for word in removed & added:
            if _is_left_undefined(word, merged, remover, user):
                raise Contradiction(f"one removed {word!r} and the other uses it")


def _is_left_undefined(word: bytes, merged: ParsedFile, remover: ParsedFile, user: ParsedFile) -> bool:
    result = name_usage(merged, word)
    as_member = not result.is_member and not _SELF.isdisjoint(result.owners)
    if not result.unbound_uses and not as_member:
        return False
    removed, used = name_usage(remover, word), name_usage(user, word)
    if result.unbound_uses > removed.unbound_uses + used.unbound_uses:
        return True
    return as_member and used.is_member and len(result.owners) > len(removed.owners)


def _check_global_replacements(base: bytes, ours: bytes, theirs: bytes) -> None:
    """Reject new code that brings back a phrase that the other side replaced throughout the file."""
    base_lines = Counter(base.splitlines())
    our_gain, their_gain = (_phrase_gain(base_lines, Counter(side.splitlines())) for side in (ours, theirs))
    replaced = [
        (phrase, -gain[phrase])
        for gain, other in ((our_gain, their_gain), (their_gain, our_gain))
        for phrase in +other
        if -gain[phrase] >= _REPLACEMENTS_MIN
    ]
    base_phrases = _phrases(base_lines) if replaced else Counter()
    for phrase, count in replaced:
        if 2 * count > base_phrases[phrase]:
            raise Contradiction("one rewrote throughout the file what the other wrote again")


def _phrase_gain(old: Counter[bytes], new: Counter[bytes]) -> Counter[tuple[bytes, bytes]]:
    gain = _phrases(new - old)
    gain.subtract(_phrases(old - new))
    return gain


def _phrases(lines: Counter[bytes]) -> Counter[tuple[bytes, bytes]]:
    """Count the phrases in the lines. A phrase is a pair of adjacent words."""
    return Counter(pair for line in lines.elements() for pair in pairwise(re.findall(rb"\w+", line)))
