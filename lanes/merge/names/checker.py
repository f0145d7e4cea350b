"""This module tracks, through one round, which names the lanes removed and which they began to use."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial

from lanes.files import Contents, Tree
from lanes.merge.names.modules import definer_tokens, location_tokens, module_system
from lanes.merge.names.references import NameReference, count_uses, provides_name, wildcard_imports
from lanes.merge.names.word_changes import WordChanges, word_changes
from lanes.merge.structure import ParsedFile, grammar_for, words
from oplog import Change, Conflict, Entry

_CACHED_FILES_MAX = 64


class _ChangeIndex:
    """This index finds changes by word and file token, so that no lane is compared with every other."""

    def __init__(self, file_tokens: Callable[[WordChanges], set[bytes]]) -> None:
        self._file_tokens = file_tokens
        self._by_word = defaultdict[bytes, list[WordChanges]](list)
        self._by_token: dict[bytes, tuple[int, defaultdict[bytes, list[WordChanges]]]] = {}

    def add(self, edit: WordChanges, keys: Iterable[bytes]) -> None:
        for word in keys:
            self._by_word[word].append(edit)

    def known_words(self, wanted: set[bytes]) -> set[bytes]:
        return self._by_word.keys() & wanted

    def with_word(self, word: bytes) -> Sequence[WordChanges]:
        return self._by_word.get(word, ())

    def find(self, word: bytes, file_tokens: set[bytes]) -> set[WordChanges]:
        # Most words are never looked up, so a word's changes are indexed by file token only on demand.
        indexed, by_token = self._by_token.get(word) or (0, defaultdict(list))
        for edit in self.with_word(word)[indexed:]:
            for token in self._file_tokens(edit):
                by_token[token].append(edit)
        self._by_token[word] = len(self.with_word(word)), by_token
        return {edit for token in by_token.keys() & file_tokens for edit in by_token[token]}


class RemovedNameChecker:
    """Each round has one checker. Call `conflicts` before merging a lane, and `accept` afterwards."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._edits: dict[tuple[str, Entry | None, Entry | None], WordChanges] = {}
        self._removals = _ChangeIndex(lambda edit: definer_tokens(edit.change.path))
        self._additions = _ChangeIndex(self._user_tokens)
        self._parsed = lru_cache(_CACHED_FILES_MAX)(self._parse)

    def conflicts(self, changes: Sequence[Change], merged: Tree) -> list[Conflict]:
        """Return the names that these changes and the accepted ones together leave undefined in `merged`."""
        edits = self._word_changes(changes)
        broken = set[NameReference]()
        for word, remover, user in self._candidates(edits):
            ref = NameReference(user.path, word, remover.path)
            if ref not in broken and self._is_broken(ref, remover, user, merged):
                broken.add(ref)
        return [_conflict(ref) for ref in sorted(broken) if not self._name_has_moved(ref, edits, merged)]

    def accept(self, changes: Sequence[Change]) -> None:
        for edit in self._word_changes(changes):
            self._removals.add(edit, edit.dropped)
            self._additions.add(edit, edit.added)

    def _word_changes(self, changes: Sequence[Change]) -> list[WordChanges]:
        edits = []
        for change in changes:
            if module_system(change.path):
                key = change.path, change.before, change.after
                if key not in self._edits:
                    before, after = self._text(change.before), self._text(change.after)
                    self._edits[key] = word_changes(change, before, after)
                edits.append(self._edits[key])
        return edits

    def _candidates(self, edits: list[WordChanges]) -> Iterator[tuple[bytes, Change, Change]]:
        """Yield each suspect word with a change that may have removed it and a change that may use it."""
        for edit in edits:
            for word in self._additions.known_words(edit.dropped):
                for user in self._additions.find(word, definer_tokens(edit.change.path)):
                    yield word, edit.change, user.change
            newly_used = self._removals.known_words(edit.added)
            tokens = self._user_tokens(edit) if newly_used else set()
            for word in newly_used:
                for remover in self._removals.find(word, tokens):
                    yield word, remover.change, edit.change

    def _user_tokens(self, edit: WordChanges) -> set[bytes]:
        return location_tokens(edit.change.path) | words(self._text(edit.change.after))

    def _is_broken(self, ref: NameReference, remover: Change, user: Change, merged: Tree) -> bool:
        definer, using = partial(self._parsed, ref.definer), partial(self._parsed, ref.user)
        before, after = definer(remover.before), definer(merged.get(ref.definer))
        if provides_name(after, ref) or not provides_name(before, ref):
            return False
        if provides_name(definer(remover.after), ref):
            return False
        # The name may have come back through a new wildcard, or be hidden by a syntax error.
        has_new_wildcard = not set(wildcard_imports(after)).issubset(wildcard_imports(before))
        if has_new_wildcard or (ref.word in after.text and after.root.has_error):
            return False
        count = partial(count_uses, ref=ref, read=partial(self._file, merged))
        is_still_used = count(using(merged.get(ref.user))) > 0
        return is_still_used and count(using(user.after)) > count(using(user.before))

    def _name_has_moved(self, ref: NameReference, edits: list[WordChanges], merged: Tree) -> bool:
        """Return whether the use now finds the name in another file, as when a module became a package."""
        package, _, file = ref.definer.rpartition("/")
        submodule = f"{package}/{ref.name}".lstrip("/")
        if file == "__init__.py" and (merged.get(f"{submodule}.py") or merged.is_directory(submodule)):
            return True
        user = self._parsed(ref.user, merged.get(ref.user))
        adders = *self._additions.with_word(ref.word), *(edit for edit in edits if ref.word in edit.added)
        for path in {edit.change.path for edit in adders} - {ref.definer, ref.user}:
            moved = ref._replace(definer=path)
            is_reached = count_uses(user, moved, partial(self._file, merged)) > 0
            if is_reached and provides_name(self._parsed(path, merged.get(path)), moved):
                return True
        return False

    def _text(self, entry: Entry | None) -> bytes:
        return self._contents.read(entry.oid) if entry and entry.mode != "link" else b""

    def _file(self, tree: Tree, path: str) -> bytes | None:
        entry = tree.get(path)
        return self._text(entry) if entry else None

    def _parse(self, path: str, entry: Entry | None) -> ParsedFile:
        grammar = grammar_for(path)
        assert grammar
        return ParsedFile(grammar, self._text(entry))


def _conflict(ref: NameReference) -> Conflict:
    removal = f"one lane removed `{ref.name}` from {ref.definer}"
    return Conflict(path=ref.user, reason=f"{removal}, and another added a use of it in {ref.user}")
