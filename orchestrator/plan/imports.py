"""This module finds which files import which, with regular expressions instead of a parser.

The result only suggests which files belong together: an import in a comment counts, and one that
only a build tool could resolve is missed.
"""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property

from lanes.files import parents

SCANNED_BYTES_MAX = 64 << 10
PACKAGE_FILES_MAX = 32
"""An import of a Go package links to at most this many of its files, which keeps the graph's size linear."""

_JAVASCRIPT = (".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts", ".vue", ".svelte")
_JVM = (".java", ".kt", ".scala")
_C = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".m", ".mm")


def import_graph(
    paths: Collection[str], read: Callable[[str], bytes], among: Collection[str] | None = None
) -> dict[str, list[str]]:
    """Map each path to the `paths` (or files `among`) that it imports. Each source file is read once."""
    files, graph = _PathIndex(paths if among is None else among), {}
    for path in paths:
        find = _LANGUAGES.get(posixpath.splitext(path)[1])
        found = find(files, path, os.fsdecode(read(path)[:SCANNED_BYTES_MAX])) if find else ()
        graph[path] = sorted({target for target in found if target and target != path})
    return graph


class _PathIndex:
    def __init__(self, paths: Collection[str]) -> None:
        self.paths = frozenset(paths)

    def find(self, stem: str, endings: Iterable[str] = ("",)) -> str | None:
        stem = posixpath.normpath(stem)
        candidates = ((stem + ending).removeprefix("./") for ending in endings)
        return next((path for path in candidates if path in self.paths), None)

    def find_near(self, importer: str, stem: str, endings: Iterable[str] = ("",)) -> str | None:
        """Return the only path that ends in `stem` and an ending, or else one under an importer's parent."""
        for suffix in (stem + ending for ending in endings):
            if len(matches := self._by_suffix.get(suffix, [])) == 1:
                return matches[0]
            for found in (*(f"{root}/{suffix}" for root in parents(importer)), suffix) if matches else ():
                if found in self.paths:
                    return found
        return None

    @cached_property
    def go_packages(self) -> dict[str, list[str]]:
        packages = defaultdict[str, list[str]](list)
        for path in sorted(self.paths):
            if path.endswith(".go") and not path.endswith("_test.go"):
                packages[posixpath.dirname(path)].append(path)
        return {directory: members[:PACKAGE_FILES_MAX] for directory, members in packages.items()}

    @cached_property
    def _by_suffix(self) -> dict[str, list[str]]:
        index = defaultdict[str, list[str]](list)
        for path in self.paths:
            for suffix in _suffixes(path):
                index[suffix].append(path)
        return index


def _suffixes(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.partition("/")[2]


def _python(files: _PathIndex, path: str, text: str) -> Iterator[str | None]:
    pattern = r"^[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^()]*\)|[^\n#;]*)"
    for dots, package, names in re.findall(pattern, text, re.MULTILINE):
        for name in re.findall(r"(?:^|[(,])\s*([\w.*]+)", re.sub("#.*", "", names)):
            modules = (f"{package}.{name}".strip("."), package) if dots or package else (name,)
            found = (_python_module(files, path, len(dots), module) for module in modules)
            yield next(filter(None, found), None)


def _python_module(files: _PathIndex, path: str, level: int, module: str) -> str | None:
    stem, endings = module.replace(".", "/"), (".py", "/__init__.py", ".pyi")
    if level:
        return files.find(posixpath.join(path, "../" * level, stem), endings)
    found = files.find_near(path, stem, endings)
    # `import json` does not mean `app/json.py` where `app` is itself a package.
    root = found.removesuffix("/__init__.py").rsplit(".py")[0].removesuffix(stem) if found else ""
    return None if root and f"{root}__init__.py" in files.paths else found


def _javascript(files: _PathIndex, path: str, text: str) -> Iterator[str | None]:
    endings = ("", *_JAVASCRIPT, ".d.ts", *(f"/index{ending}" for ending in _JAVASCRIPT))
    for target in re.findall(r"""(?:from|import|require)\s*(?:\(\s*)?["']([^"'\n]+)["']""", text):
        # TypeScript imports `a.ts` as `./a.js`.
        stem = re.sub(r"\.[cm]?jsx?$", "", target)
        if target.startswith("."):
            folder = posixpath.dirname(path) or "."
            yield files.find(f"{folder}/{target}") or files.find(f"{folder}/{stem}", endings)
        elif target.startswith(("@/", "~/")):
            yield files.find_near(path, stem[2:], endings)


def _go(files: _PathIndex, path: str, text: str) -> Iterator[str | None]:
    # The files of one Go package use each other without imports.
    yield from files.go_packages.get(posixpath.dirname(path), ())
    for clause in re.findall(r"^import\s*(\([^()]*\)|.*)", text, re.MULTILINE):
        for target in re.findall(r'"([^"\n]+/[^"\n]+)"', clause):
            yield from next(filter(None, map(files.go_packages.get, _suffixes(target))), ())


def _rust(files: _PathIndex, path: str, text: str) -> Iterator[str | None]:
    endings = (".rs", "/mod.rs", "/lib.rs", "/main.rs")
    folder, name = posixpath.split(f"./{path}")
    module = folder if name in ("mod.rs", "lib.rs", "main.rs") else f"./{path.removesuffix('.rs')}"
    for child in re.findall(r"\bmod\s+(\w+)\s*;", text):
        yield files.find(f"{module}/{child}", endings) or files.find(f"{folder}/{child}", endings)
    crate = next((parent for parent in parents(path) if posixpath.basename(parent) == "src"), folder)
    for use_path, group in re.findall(r"\buse\s+((?:crate|super|self)(?:::\w+)*)(?:::\{([^;]*))?", text):
        steps = [{"crate": ".", "self": ".", "super": ".."}.get(step, step) for step in use_path.split("::")]
        root = crate if use_path.startswith("crate") else module
        for member in re.findall(r"(?:^|,)\s*(\w+)", group) or ["."]:
            # A `use` path may end in an item, not a module, so take its longest prefix that is a file.
            stems = ("/".join([root, *[*steps, member][:end]]) for end in range(len(steps) + 1, 0, -1))
            yield next(filter(None, (files.find(stem, endings) for stem in stems)), None)


def _jvm(files: _PathIndex, path: str, text: str) -> Iterator[str | None]:
    for target in re.findall(r"^import\s+(?:static\s+)?((?:[a-z_]\w*\.)+[A-Z]\w*)", text, re.MULTILINE):
        yield files.find_near(path, target.replace(".", "/"), _JVM)
    # Classes of the same package need no import.
    stem, ending = posixpath.splitext(path)
    for name in set(re.findall(r"\b[A-Z][a-z]\w*", text)):
        if (sibling := stem[: stem.rfind("/") + 1] + name + ending) in files.paths:
            yield sibling


def _c(files: _PathIndex, path: str, text: str) -> Iterator[str | None]:
    for target in re.findall(r'#[ \t]*(?:include|import)[ \t]*["<]([^">\n]+)', text):
        beside = path[: path.rfind("/") + 1] + target
        if "./" in target:
            yield files.find(beside) or files.find_near(path, target)
        else:
            yield beside if beside in files.paths else files.find_near(path, target)


_LANGUAGES: dict[str, Callable[[_PathIndex, str, str], Iterator[str | None]]] = {
    ".py": _python,
    ".pyi": _python,
    ".go": _go,
    ".rs": _rust,
    **dict.fromkeys(_JAVASCRIPT, _javascript),
    **dict.fromkeys(_JVM, _jvm),
    **dict.fromkeys(_C, _c),
}
