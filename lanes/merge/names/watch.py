"""Keeping track, through one round, of the names that lanes removed and the names that they took up."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lanes.contents import Contents
from lanes.merge.names.modules import module_system
from lanes.merge.names.references import references
from lanes.merge.structure.languages import grammar_for
from lanes.merge.structure.scopes import mentions, words
from lanes.merge.structure.syntax import Document
from lanes.tree import Tree
from oplog import Change, Conflict, Entry


@dataclass(frozen=True)
class _Edit:
    change: Change
    dropped: set[bytes]
    added: set[bytes]


class NameWatch:
    """One for each round. Ask `clashes` before a lane lands, and tell `accept` once it has."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._droppers = defaultdict[bytes, list[Change]](list)
        self._adders = defaultdict[bytes, list[Change]](list)

    def clashes(self, changes: Sequence[Change], merged: Tree) -> list[Conflict]:
        """What would break between these changes and the accepted ones, if `merged` were the result."""
        found = {}
        for edit in self._edits(changes):
            suspects = [(w, edit.change, user) for w in edit.dropped for user in self._adders.get(w, ())]
            suspects += [
                (w, remover, edit.change) for w in edit.added for remover in self._droppers.get(w, ())
            ]
            for word, remover, user in suspects:
                if self._breaks(word, remover, user, merged):
                    name = word.decode(errors="replace")
                    reason = f"{user.path} uses `{name}`, which was removed from {remover.path}"
                    found[reason] = Conflict(path=user.path, reason=reason)
        return [found[reason] for reason in sorted(found)]

    def accept(self, changes: Sequence[Change]) -> None:
        for edit in self._edits(changes):
            for word in edit.dropped:
                self._droppers[word].append(edit.change)
            for word in edit.added:
                self._adders[word].append(edit.change)

    def _edits(self, changes: Sequence[Change]) -> Iterator[_Edit]:
        for change in changes:
            if module_system(change.path):
                before, after = (self._document(change.path, e) for e in (change.before, change.after))
                old, new = Counter(before.text.splitlines()), Counter(after.text.splitlines())
                gone = words(b"\n".join(old - new))
                dropped = {w for w in gone if mentions(before, w).bound and not mentions(after, w).bound}
                yield _Edit(change, dropped, words(b"\n".join(new - old)))

    def _document(self, path: str, entry: Entry | None) -> Document:
        grammar = grammar_for(path)
        assert grammar
        return Document(grammar, self._contents.read(entry.oid) if entry else b"")

    def _breaks(self, word: bytes, remover: Change, user: Change, merged: Tree) -> bool:
        if mentions(self._document(remover.path, merged.get(remover.path)), word).bound:
            return False
        before, after, now = (
            references(
                self._document(user.path, entry), user.path, word, remover.path, lambda p: bool(merged.get(p))
            )
            for entry in (user.before, user.after, merged.get(user.path))
        )
        return after > before and now > 0
