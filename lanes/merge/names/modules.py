"""Whether what one file imports is another file. Of build settings, only `go.mod` is read."""

import os
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass

from lanes.files.tree import parents
from lanes.merge.structure.languages import grammar_for

Read = Callable[[str], bytes | None]
"""A file of the merged tree, if it is there."""

_INDEX_NAMES = ("__init__", "index", "mod", "lib", "main")


def _directory(path: str) -> str:
    return path.rpartition("/")[0]


def _module_path(path: str, *index_names: str) -> str:
    """Without the extension, or the directory if the file stands for it."""
    stem = path.rpartition(".")[0].removesuffix(".d")
    return _directory(stem) if posixpath.basename(stem) in index_names else stem


def _root_before(path: str, suffix: str) -> str | None:
    """The directory from which `suffix` leads to `path`."""
    return path.removesuffix(suffix).rstrip("/") if f"/{path}".endswith(f"/{suffix}") else None


def _python(module: str, user: str, definer: str, read: Read) -> bool:
    target, name = _module_path(definer, "__init__"), module.lstrip(".")
    if dots := len(module) - len(name):
        return target == posixpath.normpath(posixpath.join(user, *[".."] * dots, *name.split(".")))
    root = _root_before(target, name.replace(".", "/"))
    # Inside a package, `import json` does not mean the sibling `json.py`.
    if root is None or (root and read(f"{root}/__init__.py") is not None):
        return False
    return (
        "." in name or not root or user.startswith(f"{root}/") or posixpath.basename(root) in ("src", "lib")
    )


def _javascript(module: str, user: str, definer: str, read: Read) -> bool:
    targets = _module_path(definer), _module_path(definer, "index") or "."
    module = _module_path(module) if grammar_for(module) and not module.endswith(".json") else module
    if module.startswith("."):
        return posixpath.normpath(posixpath.join(_directory(user), module)) in targets
    # By convention these stand for the root of the sources.
    if module.startswith(("@/", "~/")):
        roots = (_root_before(target, module[2:]) for target in targets)
        return any(root is not None and (not root or user.startswith(f"{root}/")) for root in roots)
    return False


def _go(module: str, user: str, definer: str, read: Read) -> bool:
    package = _directory(definer)
    for root in (*parents(definer), ""):
        if declared := re.search(rb'(?m)^module\s+"?([^\s"]+)', read(posixpath.join(root, "go.mod")) or b""):
            below = package.removeprefix(root).strip("/")
            return module == f"{declared[1].decode(errors='replace')}/{below}".rstrip("/")
    return module.endswith(f"/{package}")


def _rust(module: str, user: str, definer: str, read: Read) -> bool:
    target, here = (_module_path(path, "mod", "lib", "main") for path in (definer, user))
    first, *rest = module.split("::")
    crate, src, _ = f"/{definer}".rpartition("/src/")
    sources = (crate + src).strip("/")
    if first == "crate":
        is_same_crate = not sources or user.startswith(f"{sources}/")
        return is_same_crate and target == "/".join(filter(None, (sources, *rest)))
    # A crate is usually named after its directory.
    if first == posixpath.basename(crate).replace("-", "_") and target == "/".join((sources, *rest)):
        return True
    steps = ({"self": ".", "super": ".."}.get(step, step) for step in (first, *rest))
    return (target or ".") == posixpath.normpath(posixpath.join(here, *steps))


def _java(module: str, user: str, definer: str, read: Read) -> bool:
    """A package holds the file's class, and the class its static members."""
    if "." not in module and module[:1].isupper():
        return _same_java_package(user, definer, module)
    holders = _directory(definer), _module_path(definer)
    return any(_root_before(holder, module.replace(".", "/")) is not None for holder in holders)


def _same_java_package(user: str, definer: str, name: str) -> bool:
    mine, yours = (_directory(f"/{path}".replace("/src/test/", "/src/main/")) for path in (user, definer))
    return mine == yours and posixpath.basename(definer) == f"{name}.java"


@dataclass(frozen=True, kw_only=True)
class ModuleSystem:
    resolves: Callable[[str, str, str, Read], bool]
    """Whether `module`, as the file `user` spells it, holds the names of the file `definer`."""
    shares: Callable[[str, str, str], bool] = lambda user, definer, name: False
    """Whether the file `user` sees this name of the file `definer` with no import."""
    separator: str = "."
    has_full_paths: bool = False
    """Whether a module can be named without importing it."""
    passes_imports_on: bool = True
    """Whether other files can reach what a file imports."""
    exported_as: bytes | None = None
    """A pattern, with `%b` for the name, for the ways to offer a name without having it in scope."""


_JAVASCRIPT = ModuleSystem(
    resolves=_javascript,
    separator="/",
    exported_as=rb"(?:\bexports\.|\bexport\s*\{[^}]*\bas\s+|\bexports\s*=\s*\{(?:[^}]*,)?\s*)%b(?![\w$])",
)
_BY_GRAMMAR = {
    "python": ModuleSystem(resolves=_python),
    "javascript": _JAVASCRIPT,
    "typescript": _JAVASCRIPT,
    "go": ModuleSystem(
        resolves=_go,
        shares=lambda user, definer, name: _directory(user) == _directory(definer),
        passes_imports_on=False,
    ),
    "rust": ModuleSystem(resolves=_rust, separator="::", has_full_paths=True),
    "java": ModuleSystem(
        resolves=_java, shares=_same_java_package, has_full_paths=True, passes_imports_on=False
    ),
}


def module_system(path: str) -> ModuleSystem | None:
    grammar = grammar_for(path)
    return _BY_GRAMMAR.get(grammar.name) if grammar else None


def handles(definer: str) -> set[bytes]:
    """A file that reaches this one has one of these among its words, or among its `places`."""
    module = _directory(definer) if definer.endswith(".go") else _module_path(definer, *_INDEX_NAMES)
    crate = posixpath.basename(module.removesuffix("/src")).replace("-", "_")
    spellings = [re.split(r"[^\w$]", path)[-1] for path in (module, crate, _module_path(definer))]
    return {os.fsencode(each) for each in (f"/{definer}", f"/{module}", *spellings)}


def places(user: str) -> set[bytes]:
    """The file itself, and what it can reach by a relative path that spells no name."""
    return {os.fsencode(f"/{path}") for path in (user, *parents(user), "")}
