"""Keeping track, through one round, of the names that lanes removed and the names that they took up."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial

from lanes.files.contents import Contents
from lanes.files.tree import Tree
from lanes.merge.names.edits import Edit, read_edit
from lanes.merge.names.modules import handles, module_system, places
from lanes.merge.names.references import Link, offers, references, wildcards
from lanes.merge.structure.languages import grammar_for
from lanes.merge.structure.scopes import words
from lanes.merge.structure.syntax import Document
from oplog import Change, Conflict, Entry

_DOCUMENTS_KEPT = 64


class _Index:
    """Edits by a word and a clue to the files involved, so that no lane is compared with every other."""

    def __init__(self, clues: Callable[[Edit], set[bytes]]) -> None:
        self._clues = clues
        self._by_word = defaultdict[bytes, list[Edit]](list)
        self._by_clue: dict[bytes, tuple[int, defaultdict[bytes, list[Edit]]]] = {}

    def add(self, edit: Edit, under: Iterable[bytes]) -> None:
        for word in under:
            self._by_word[word].append(edit)

    def shared(self, wanted: set[bytes]) -> set[bytes]:
        return self._by_word.keys() & wanted

    def all(self, word: bytes) -> Sequence[Edit]:
        return self._by_word.get(word, ())

    def find(self, word: bytes, clues: set[bytes]) -> set[Edit]:
        # Most words are never asked for, so their edits are sorted by clue only now.
        done, by_clue = self._by_clue.get(word) or (0, defaultdict(list))
        for edit in self.all(word)[done:]:
            for clue in self._clues(edit):
                by_clue[clue].append(edit)
        self._by_clue[word] = len(self.all(word)), by_clue
        return {edit for clue in by_clue.keys() & clues for edit in by_clue[clue]}


class NameWatch:
    """One for each round. Ask `clashes` before a lane lands, and tell `accept` once it has."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._edits: dict[tuple[str, Entry | None, Entry | None], Edit] = {}
        self._removers = _Index(lambda edit: handles(edit.change.path))
        self._users = _Index(self._reach)
        self._document = lru_cache(_DOCUMENTS_KEPT)(self._load)

    def clashes(self, changes: Sequence[Change], merged: Tree) -> list[Conflict]:
        """What would break between these changes and the accepted ones, if the result were `merged`."""
        edits = self._read(changes)
        broken = set[Link]()
        for word, remover, user in self._suspects(edits):
            link = Link(user.path, word, remover.path)
            if link not in broken and self._breaks(link, remover, user, merged):
                broken.add(link)
        return [_conflict(link) for link in sorted(broken) if not self._has_moved(link, edits, merged)]

    def accept(self, changes: Sequence[Change]) -> None:
        for edit in self._read(changes):
            self._removers.add(edit, edit.dropped)
            self._users.add(edit, edit.added)

    def _read(self, changes: Sequence[Change]) -> list[Edit]:
        edits = []
        for change in changes:
            if module_system(change.path):
                key = change.path, change.before, change.after
                if key not in self._edits:
                    self._edits[key] = read_edit(change, self._text(change.before), self._text(change.after))
                edits.append(self._edits[key])
        return edits

    def _suspects(self, edits: list[Edit]) -> Iterator[tuple[bytes, Change, Change]]:
        """A word, a change that may have removed it, and a change that may use it."""
        for edit in edits:
            for word in self._users.shared(edit.dropped):
                for user in self._users.find(word, handles(edit.change.path)):
                    yield word, edit.change, user.change
            taken_up = self._removers.shared(edit.added)
            reach = self._reach(edit) if taken_up else set()
            for word in taken_up:
                for remover in self._removers.find(word, reach):
                    yield word, remover.change, edit.change

    def _reach(self, edit: Edit) -> set[bytes]:
        return places(edit.change.path) | words(self._text(edit.change.after))

    def _breaks(self, link: Link, remover: Change, user: Change, merged: Tree) -> bool:
        definer, using = partial(self._document, link.definer), partial(self._document, link.user)
        was, now = definer(remover.before), definer(merged.get(link.definer))
        if offers(now, link) or not offers(was, link) or offers(definer(remover.after), link):
            return False
        # The name may have come back through a new wildcard, or be hidden by a syntax error.
        if set(wildcards(now)) - set(wildcards(was)) or (link.word in now.text and now.root.has_error):
            return False
        count = partial(references, link=link, read=partial(self._file, merged))
        return count(using(merged.get(link.user))) > 0 and count(using(user.after)) > count(
            using(user.before)
        )

    def _has_moved(self, link: Link, edits: list[Edit], merged: Tree) -> bool:
        """Whether the use now finds the name in another file, as when a module became a package."""
        package, _, file = link.definer.rpartition("/")
        submodule = f"{package}/{link.name}".lstrip("/")
        if file == "__init__.py" and (merged.get(f"{submodule}.py") or merged.is_directory(submodule)):
            return True
        user = self._document(link.user, merged.get(link.user))
        adders = *self._users.all(link.word), *(edit for edit in edits if link.word in edit.added)
        for path in {edit.change.path for edit in adders} - {link.definer, link.user}:
            moved = link._replace(definer=path)
            is_reached = references(user, moved, partial(self._file, merged)) > 0
            if is_reached and offers(self._document(path, merged.get(path)), moved):
                return True
        return False

    def _text(self, entry: Entry | None) -> bytes:
        return self._contents.read(entry.oid) if entry and entry.mode != "link" else b""

    def _file(self, tree: Tree, path: str) -> bytes | None:
        entry = tree.get(path)
        return self._text(entry) if entry else None

    def _load(self, path: str, entry: Entry | None) -> Document:
        grammar = grammar_for(path)
        assert grammar
        return Document(grammar, self._text(entry))


def _conflict(link: Link) -> Conflict:
    reason = (
        f"one lane removed `{link.name}` from {link.definer}, and another added a use of it in {link.user}"
    )
    return Conflict(path=link.user, reason=reason)
