"""This module connects the uses of a top-level name to its definition, in the same file or another."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lanes.merge.names.modules import ModuleSystem, ReadFile, module_system
from lanes.merge.structure import Import, ParsedFile, imports_in, name_usage


class NameReference(NamedTuple):
    """The file `user` may rely on the file `definer` for the name `word`."""

    user: str
    word: bytes
    definer: str

    @property
    def name(self) -> str:
        return self.word.decode(errors="replace")


def provides_name(document: ParsedFile, ref: NameReference) -> bool:
    """Return whether this version of the defining file has the name where the using file can reach it."""
    system = module_system(ref.definer)
    if system is None or ref.word not in document.text:
        return False
    usage = name_usage(document, ref.word)
    if ref.user == ref.definer:
        return usage.bound
    if system.export_pattern and re.search(system.export_pattern % re.escape(ref.word), document.text):
        return True
    return usage.defined or (usage.imported and system.reexports_imports)


def count_uses(document: ParsedFile, ref: NameReference, read: ReadFile) -> int:
    """Count the uses of `ref.name`, as `ref.definer` defines it, in `document`, a version of `ref.user`."""
    system = module_system(ref.user)
    if ref.word not in document.text or system is None or system is not module_system(ref.definer):
        return 0

    def is_definer(module: str) -> bool:
        return system.resolves(module, ref.user, ref.definer, read)

    usage, count = name_usage(document, ref.word), 0
    for each in set(usage.imports):
        if each.name == ref.name and is_definer(each.module):
            count += 1 + (usage.bare_uses if each.local == ref.name else 0)
    for owner in set(usage.owners):
        if any(map(is_definer, _candidate_modules(owner, document, system))):
            count += usage.owners.count(owner)
    if ref.user == ref.definer:
        return count + usage.bare_uses
    is_shared = system.sees_without_import(ref.user, ref.definer, ref.name)
    if usage.unbound_uses and (is_shared or any(map(is_definer, wildcard_imports(document)))):
        count += usage.unbound_uses
    return count


def _candidate_modules(owner: str, document: ParsedFile, system: ModuleSystem) -> Iterator[str]:
    """Yield the modules that the `owner` in `owner.name` may refer to."""
    head = re.split(r"[^\w$]", owner)[0]
    if not head:
        return
    imports = name_usage(document, head.encode()).imports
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


def wildcard_imports(document: ParsedFile) -> Iterator[str]:
    """Yield the modules from which the file imports every name."""
    for statement in document.root.named_children:
        for each in imports_in(statement, document.grammar):
            if each.name == "*":
                yield each.module
