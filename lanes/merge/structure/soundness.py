"""Checks of a merged file as a whole, for faults that no single node shows."""

from lanes.merge.structure.doubt import Clash
from lanes.merge.structure.scopes import mentions, words
from lanes.merge.structure.syntax import Document

_SELF = frozenset(("self", "this", "cls", "Self"))


def check(merged: Document, base: Document, ours: Document, theirs: Document) -> None:
    if merged.root.has_error:
        raise Clash("the result does not parse")
    if merged.grammar.binds:
        _check_uses(merged, base, ours, theirs)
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
