"""Counting the uses in one file of a top-level name from another."""

import re
from collections.abc import Iterator

from lanes.merge.names.modules import Exists, ModuleSystem, module_system
from lanes.merge.structure.declarations import imports_in
from lanes.merge.structure.grammar import Import
from lanes.merge.structure.scopes import mentions
from lanes.merge.structure.syntax import Document


def references(document: Document, user: str, word: bytes, definer: str, exists: Exists) -> int:
    """How often `document`, a version of the file `user`, relies on `definer` to have the name `word`."""
    system = module_system(user)
    if word not in document.text or system is None or system is not module_system(definer):
        return 0
    found, name = mentions(document, word), word.decode(errors="replace")
    if user == definer:
        return found.bare

    def is_definer(module: str) -> bool:
        return system.resolves(module, user, definer, exists)

    count = 0
    for each in dict.fromkeys(found.imports):
        if each.name == name and is_definer(each.module):
            count += 1 + (found.bare if each.local == name else 0)
    for owner in set(found.owners):
        if any(map(is_definer, _modules_called(owner, document, system))):
            count += found.owners.count(owner)
    if found.unbound and (system.shares_scope(user, definer) or any(map(is_definer, wildcards(document)))):
        count += found.unbound
    return count


def _modules_called(owner: str, document: Document, system: ModuleSystem) -> Iterator[str]:
    """What the `owner` of `owner.name` may be short for."""
    head = re.match(r"[\w$]*", owner)[0]  # type: ignore[index]
    if not head:
        return
    imports = mentions(document, head.encode()).imports
    for each in imports:
        if each.local and (owner == each.local or owner.startswith(each.local + system.separator)):
            yield _full_path(each, system) + owner.removeprefix(each.local)
    if system.has_full_paths and not any(each.local == head for each in imports):
        yield owner


def _full_path(found: Import, system: ModuleSystem) -> str:
    if found.name in (None, "default"):
        return found.module
    separator = system.separator if found.module.strip(".") else ""
    return f"{found.module}{separator}{found.name}"


def wildcards(document: Document) -> Iterator[str]:
    """The modules that the file takes every name from."""
    for statement in document.root.named_children:
        for each in imports_in(statement, document.grammar):
            if each.name == "*":
                yield each.module
