"""Tying the uses of a top-level name in one file to its definition in another, or in the same."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lanes.merge.names.modules import ModuleSystem, Read, module_system
from lanes.merge.structure.declarations import imports_in
from lanes.merge.structure.grammar import Import
from lanes.merge.structure.scopes import mentions
from lanes.merge.structure.syntax import Document


class Link(NamedTuple):
    """The file `user` may rely on the file `definer` for the name `word`."""

    user: str
    word: bytes
    definer: str

    @property
    def name(self) -> str:
        return self.word.decode(errors="replace")


def offers(document: Document, link: Link) -> bool:
    """Whether this version of the definer has the name, in a way that the user can reach."""
    system = module_system(link.definer)
    if system is None or link.word not in document.text:
        return False
    found = mentions(document, link.word)
    if link.user == link.definer:
        return found.bound
    if system.exported_as and re.search(system.exported_as % re.escape(link.word), document.text):
        return True
    return found.defined or (found.imported and system.passes_imports_on)


def references(document: Document, link: Link, read: Read) -> int:
    """How often this version of the user relies on the definer for the name."""
    system = module_system(link.user)
    if link.word not in document.text or system is None or system is not module_system(link.definer):
        return 0

    def is_definer(module: str) -> bool:
        return system.resolves(module, link.user, link.definer, read)

    found, count = mentions(document, link.word), 0
    for each in set(found.imports):
        if each.name == link.name and is_definer(each.module):
            count += 1 + (found.bare if each.local == link.name else 0)
    for owner in set(found.owners):
        if any(map(is_definer, _modules_called(owner, document, system))):
            count += found.owners.count(owner)
    if link.user == link.definer:
        return count + found.bare
    is_shared = system.shares(link.user, link.definer, link.name)
    if found.unbound and (is_shared or any(map(is_definer, wildcards(document)))):
        count += found.unbound
    return count


def _modules_called(owner: str, document: Document, system: ModuleSystem) -> Iterator[str]:
    """What the `owner` of `owner.name` may be short for."""
    head = re.split(r"[^\w$]", owner)[0]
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
