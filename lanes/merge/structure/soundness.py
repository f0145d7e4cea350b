"""Checks of a merged file as a whole, for faults that no single node shows."""

import re
from collections import Counter
from itertools import pairwise

from lanes.merge.structure.doubt import Clash
from lanes.merge.structure.scopes import mentions, words
from lanes.merge.structure.syntax import Document

_SELF = frozenset(("self", "this", "cls", "Self"))
_SWEEP_PLACES_MIN = 3


def check(merged: Document, base: Document, ours: Document, theirs: Document) -> None:
    if merged.root.has_error:
        raise Clash("the result does not parse")
    _check_moves(*(_lines(each.text) for each in (merged, base, ours, theirs)))
    if merged.grammar.binds:
        _check_uses(merged, base, ours, theirs)
        _check_sweeps(base.text, ours.text, theirs.text)
    # A file for another version of its language is left to tree-sitter.
    if not _is_valid(merged) and _is_valid(ours) and _is_valid(theirs):
        raise Clash("the result is not valid")


def _is_valid(document: Document) -> bool:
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
    """A merge by lines takes a move for an addition, and so revives or doubles what the other side took away."""
    for line, count in base.items():
        expected = max(min(ours[line], theirs[line]), ours[line] + theirs[line] - count)
        if merged[line] > expected and words(line):
            raise Clash("one moved what the other deleted or moved")


def _check_uses(merged: Document, base: Document, ours: Document, theirs: Document) -> None:
    was = set(base.text.splitlines())
    for remover, user in ((ours, theirs), (theirs, ours)):
        removed = words(b"\n".join(was.difference(remover.text.splitlines())))
        added = words(b"\n".join(set(user.text.splitlines()) - was))
        for word in removed & added:
            if _is_left_dangling(word, merged, remover, user):
                raise Clash(f"one removed {word!r} and the other uses it")


def _is_left_dangling(word: bytes, merged: Document, remover: Document, user: Document) -> bool:
    now = mentions(merged, word)
    as_member = not now.is_member and not _SELF.isdisjoint(now.owners)
    if not now.unbound and not as_member:
        return False
    removed, used = mentions(remover, word), mentions(user, word)
    if now.unbound > removed.unbound + used.unbound:
        return True
    return as_member and used.is_member and len(now.owners) > len(removed.owners)


def _check_sweeps(base: bytes, ours: bytes, theirs: bytes) -> None:
    """Where one side rewrote a phrase throughout the file, the other's new code must not bring it back."""
    was = Counter(base.splitlines())
    our_gain, their_gain = (_phrase_gain(was, Counter(side.splitlines())) for side in (ours, theirs))
    swept = [
        (phrase, -sweep[phrase])
        for sweep, other in ((our_gain, their_gain), (their_gain, our_gain))
        for phrase in +other
        if -sweep[phrase] >= _SWEEP_PLACES_MIN
    ]
    everywhere = _phrases(was) if swept else Counter()
    for phrase, places in swept:
        if 2 * places > everywhere[phrase]:
            raise Clash("one rewrote throughout the file what the other wrote again")


def _phrase_gain(old: Counter[bytes], new: Counter[bytes]) -> Counter[tuple[bytes, bytes]]:
    gain = _phrases(new - old)
    gain.subtract(_phrases(old - new))
    return gain


def _phrases(lines: Counter[bytes]) -> Counter[tuple[bytes, bytes]]:
    """Pairs of neighbouring words."""
    return Counter(pair for line in lines.elements() for pair in pairwise(re.findall(rb"\w+", line)))
