"""The scratch filter decides which of the files that a command created are work, and which are scratch."""

import fnmatch
import os
import re
import tempfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from lanes.files import File, parents
from lanes.git import Repository

TOOL_ARTIFACTS = (
    *("__pycache__", "*.py[co]", "*.egg-info", ".eggs", ".venv", ".tox", ".nox", ".ipynb_checkpoints"),
    *(".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".import_linter_cache", ".dmypy.json"),
    *(".coverage", ".coverage.*", "node_modules", ".eslintcache", ".nyc_output", ".parcel-cache", ".turbo"),
    *("*.tsbuildinfo", "npm-debug.log*", ".gradle", ".DS_Store", "nohup.out"),
)
_TOOL_ARTIFACT = re.compile("|".join(map(fnmatch.translate, TOOL_ARTIFACTS)))
CACHE_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")
"""A directory that holds one of these files is a cache or a virtual environment, whatever its name."""
_COMPILED = re.compile(
    r"\.(o|obj|lo|a|la|so|dylib|d|cmd|class|py[cod]|elc|beam|hi|gch|pch|gc(no|da|ov)|map|sw[op])$"
)


def is_tool_artifact(name: str) -> bool:
    return bool(_TOOL_ARTIFACT.match(name))


def is_compiled(name: str) -> bool:
    """Match what compilers and editors derive from a source file. It is scratch only if git ignores it."""
    return bool(_COMPILED.search(name))


@dataclass(frozen=True)
class ScratchFilter:
    repository: Repository
    temporary_root: Path
    nested: Collection[str] = ()
    """These submodules and nested repositories have their own rules, in place of the outer repository's."""

    def drop_scratch(self, found: Mapping[str, bool], read: Callable[[str], File | None]) -> list[str]:
        """Return the paths that are not plainly scratch. `found` says whether each path is a directory."""
        by_repository: dict[str, dict[str, bool]] = {}
        for path, is_directory in found.items():
            is_cache = is_directory and any(read(f"{path}/{marker}") for marker in CACHE_MARKERS)
            if not (is_cache or is_tool_artifact(os.path.basename(path))):
                owner = next((parent for parent in parents(path) if parent in self.nested), "")
                by_repository.setdefault(owner, {})[path] = is_directory
        return sorted(
            path
            for owner, candidates in by_repository.items()
            for path in candidates.keys() - self._ignored(owner, candidates, read)
        )

    def _ignored(self, owner: str, found: Mapping[str, bool], read: Callable[[str], File | None]) -> set[str]:
        """Ask git which paths the repository at `owner` ignores, since only git applies its rules exactly.

        A lane may span several layers, so git gets a skeleton of directories and `.gitignore` files.
        """
        prefix = f"{owner}/" if owner else ""
        git_dir = self.repository.root / owner / ".git" if owner else self.repository.git_dir
        with tempfile.TemporaryDirectory(dir=self.temporary_root) as skeleton:
            ancestors = {"", *(parent for path in found for parent in parents(path))}
            for directory in ancestors.union(path for path in found if found[path]):
                Path(skeleton, directory).mkdir(parents=True, exist_ok=True)
            for path in (os.path.join(parent, ".gitignore") for parent in ancestors):
                if (rules := read(path)) and rules.mode != "link":
                    Path(skeleton, path).write_bytes(rules.content)
            ignored = self.repository.records(
                *("-C", f"{skeleton}/{owner}", f"--git-dir={git_dir}", "--work-tree=."),
                *("check-ignore", "--no-index", "--stdin", "-z"),
                # Without the `./`, a name that begins with a colon would be read as pathspec magic.
                stdin=os.fsencode("".join(f"./{path.removeprefix(prefix)}\0" for path in found)),
                check=False,
            )
        return {prefix + path.removeprefix("./") for path in ignored}
