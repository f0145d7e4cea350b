"""Whether what one file imports is another file. Paths alone decide: no build configuration is read."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass

from lanes.merge.structure.languages import grammar_for

Exists = Callable[[str], bool]


def _directory(path: str) -> str:
    return path.rpartition("/")[0]


def _module_path(path: str, *index_names: str) -> str:
    """Without the extension, or the directory if the file stands for it."""
    stem = path.rpartition(".")[0].removesuffix(".d")
    return _directory(stem) if posixpath.basename(stem) in index_names else stem


def _root_before(path: str, suffix: str) -> str | None:
    """The directory from which `suffix` leads to `path`."""
    return path.removesuffix(suffix).rstrip("/") if f"/{path}".endswith(f"/{suffix}") else None


def _python(module: str, user: str, definer: str, exists: Exists) -> bool:
    target, name = _module_path(definer, "__init__"), module.lstrip(".")
    if dots := len(module) - len(name):
        return target == posixpath.normpath(posixpath.join(user, *[".."] * dots, *name.split(".")))
    root = _root_before(target, name.replace(".", "/"))
    # Inside a package, `import json` does not mean the sibling `json.py`.
    if root is None or (root and exists(f"{root}/__init__.py")):
        return False
    return (
        "." in name or not root or user.startswith(f"{root}/") or posixpath.basename(root) in ("src", "lib")
    )


def _javascript(module: str, user: str, definer: str, exists: Exists) -> bool:
    targets = _module_path(definer), _module_path(definer, "index") or "."
    module = _module_path(module) if grammar_for(module) and not module.endswith(".json") else module
    if module.startswith("."):
        return posixpath.normpath(posixpath.join(_directory(user), module)) in targets
    # By convention these stand for the root of the sources.
    if module.startswith(("@/", "~/")):
        roots = (_root_before(target, module[2:]) for target in targets)
        return any(root is not None and (not root or user.startswith(f"{root}/")) for root in roots)
    return False


def _go(module: str, user: str, definer: str, exists: Exists) -> bool:
    """The module's own name is not read, so the path below `go.mod` must do."""
    package = root = _directory(definer)
    while root and not exists(f"{root}/go.mod"):
        root = _directory(root)
    below = package.removeprefix(root).strip("/")
    return module.endswith(f"/{below}") if below else "." in module.partition("/")[0]


def _rust(module: str, user: str, definer: str, exists: Exists) -> bool:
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


def _java(module: str, user: str, definer: str, exists: Exists) -> bool:
    return _root_before(_directory(definer), module.replace(".", "/")) is not None


def _never(user: str, definer: str) -> bool:
    return False


def _same_directory(user: str, definer: str) -> bool:
    return _directory(user) == _directory(definer)


def _same_java_package(user: str, definer: str) -> bool:
    return _same_directory(*(f"/{path}".replace("/src/test/", "/src/main/") for path in (user, definer)))


@dataclass(frozen=True)
class ModuleSystem:
    resolves: Callable[[str, str, str, Exists], bool]
    """Whether `module`, as the file `user` spells it, holds the names of the file `definer`."""
    shares_scope: Callable[[str, str], bool] = _never
    """Whether two files see each other's names with no import."""
    separator: str = "."
    has_full_paths: bool = False
    """Whether a module can be named without importing it."""


_JAVASCRIPT = ModuleSystem(_javascript, separator="/")
_BY_GRAMMAR = {
    "python": ModuleSystem(_python),
    "javascript": _JAVASCRIPT,
    "typescript": _JAVASCRIPT,
    "go": ModuleSystem(_go, _same_directory),
    "rust": ModuleSystem(_rust, separator="::", has_full_paths=True),
    "java": ModuleSystem(_java, _same_java_package, has_full_paths=True),
}


def module_system(path: str) -> ModuleSystem | None:
    grammar = grammar_for(path)
    return _BY_GRAMMAR.get(grammar.name) if grammar else None
