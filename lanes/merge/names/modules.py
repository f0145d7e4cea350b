"""This module decides whether an import refers to a given file. It reads no build settings but `go.mod`."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from posixpath import basename, dirname, join, normpath

from lanes.files import parents
from lanes.merge.structure import grammar_for

ReadFile = Callable[[str], bytes | None]
"""This function returns a file's content in the merged tree, or `None` if there is no such file."""

_INDEX_NAMES = ("__init__", "index", "mod", "lib", "main")


def _module_path(path: str, *index_names: str) -> str:
    """Return the path without its extension, or its directory for an index file such as `__init__.py`."""
    stem = path.rpartition(".")[0].removesuffix(".d")
    return dirname(stem) if basename(stem) in index_names else stem


def _root_before(path: str, suffix: str) -> str | None:
    """Return the directory that gives `path` when `suffix` is joined to it, if there is one."""
    return path.removesuffix(suffix).rstrip("/") if f"/{path}".endswith(f"/{suffix}") else None


def _resolves_python(module: str, user: str, definer: str, read: ReadFile) -> bool:
    target, name = _module_path(definer, "__init__"), module.lstrip(".")
    if dots := len(module) - len(name):
        return target == normpath(join(user, *[".."] * dots, *name.split(".")))
    root = _root_before(target, name.replace(".", "/"))
    # Inside a package, `import json` does not mean the sibling `json.py`.
    if root is None or (root and read(f"{root}/__init__.py") is not None):
        return False
    return "." in name or not root or user.startswith(f"{root}/") or basename(root) in ("src", "lib")


def _resolves_javascript(module: str, user: str, definer: str, read: ReadFile) -> bool:
    targets = _module_path(definer), _module_path(definer, "index") or "."
    module = _module_path(module) if grammar_for(module) and not module.endswith(".json") else module
    if module.startswith("."):
        return normpath(join(dirname(user), module)) in targets
    # By convention, `@/` and `~/` stand for the root of the source tree.
    if module.startswith(("@/", "~/")):
        roots = (_root_before(target, module[2:]) for target in targets)
        return any(root is not None and (not root or user.startswith(f"{root}/")) for root in roots)
    return False


def _resolves_go(module: str, user: str, definer: str, read: ReadFile) -> bool:
    package = dirname(definer)
    for root in (*parents(definer), ""):
        go_mod = read(join(root, "go.mod")) or b""
        if module_line := re.search(rb'(?m)^module\s+"?([^\s"]+)', go_mod):
            below = package.removeprefix(root).strip("/")
            return module == f"{module_line[1].decode(errors='replace')}/{below}".rstrip("/")
    return module.endswith(f"/{package}")


def _resolves_rust(module: str, user: str, definer: str, read: ReadFile) -> bool:
    target, here = (_module_path(path, "mod", "lib", "main") for path in (definer, user))
    first, *rest = module.split("::")
    crate, src, _ = f"/{definer}".rpartition("/src/")
    sources = (crate + src).strip("/")
    if first == "crate":
        is_same_crate = not sources or user.startswith(f"{sources}/")
        return is_same_crate and target == "/".join(filter(None, (sources, *rest)))
    # A crate is usually named after its directory.
    if first == basename(crate).replace("-", "_") and target == "/".join((sources, *rest)):
        return True
    steps = ({"self": ".", "super": ".."}.get(step, step) for step in (first, *rest))
    return (target or ".") == normpath(join(here, *steps))


def _resolves_java(module: str, user: str, definer: str, read: ReadFile) -> bool:
    """Accept the file's package, which contains its class, or the class, which contains static members."""
    if "." not in module and module[:1].isupper():
        return _same_java_package(user, definer, module)
    containers = dirname(definer), _module_path(definer)
    return any(_root_before(container, module.replace(".", "/")) is not None for container in containers)


def _same_java_package(user: str, definer: str, name: str) -> bool:
    packages = {dirname(f"/{path}".replace("/src/test/", "/src/main/")) for path in (user, definer)}
    return len(packages) == 1 and basename(definer) == f"{name}.java"


@dataclass(frozen=True, kw_only=True)
class ModuleSystem:
    resolves: Callable[[str, str, str, ReadFile], bool]
    """This function says whether `module`, as written in the file `user`, refers to the file `definer`."""
    sees_without_import: Callable[[str, str, str], bool] = lambda user, definer, name: False
    """This function says whether the file `user` can use a name from `definer` without importing it."""
    separator: str = "."
    has_full_paths: bool = False
    """This is true if code can name a module by its full path without importing it."""
    reexports_imports: bool = True
    """This is true if a name that a file imports can in turn be imported from that file."""
    export_pattern: bytes | None = None
    """This pattern matches the ways to export a name that is not in scope. `%b` stands for the name."""


_JAVASCRIPT = ModuleSystem(
    resolves=_resolves_javascript,
    separator="/",
    export_pattern=rb"(?:\bexports\.|\bexport\s*\{[^}]*\bas\s+|\bexports\s*=\s*\{(?:[^}]*,)?\s*)%b(?![\w$])",
)
_BY_GRAMMAR = {
    "python": ModuleSystem(resolves=_resolves_python),
    "javascript": _JAVASCRIPT,
    "typescript": _JAVASCRIPT,
    "go": ModuleSystem(
        resolves=_resolves_go,
        sees_without_import=lambda user, definer, name: dirname(user) == dirname(definer),
        reexports_imports=False,
    ),
    "rust": ModuleSystem(resolves=_resolves_rust, separator="::", has_full_paths=True),
    "java": ModuleSystem(
        resolves=_resolves_java,
        sees_without_import=_same_java_package,
        has_full_paths=True,
        reexports_imports=False,
    ),
}


def module_system(path: str) -> ModuleSystem | None:
    grammar = grammar_for(path)
    return _BY_GRAMMAR.get(grammar.name) if grammar else None


def definer_tokens(definer: str) -> set[bytes]:
    """Return tokens, one of which any user of `definer` has among its words or its `location_tokens`."""
    module = dirname(definer) if definer.endswith(".go") else _module_path(definer, *_INDEX_NAMES)
    crate = basename(module.removesuffix("/src")).replace("-", "_")
    spellings = [re.split(r"[^\w$]", path)[-1] for path in (module, crate, _module_path(definer))]
    return {os.fsencode(each) for each in (f"/{definer}", f"/{module}", *spellings)}


def location_tokens(user: str) -> set[bytes]:
    """Return the file and its parent directories, which a relative import reaches without naming them."""
    return {os.fsencode(f"/{path}") for path in (user, *parents(user), "")}
