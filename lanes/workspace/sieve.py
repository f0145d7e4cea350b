"""Which of the things that a command created are work, and which are scratch."""

import fnmatch
import os
import re
import tempfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from lanes.files.disk import FILE_BYTES_MAX
from lanes.files.secrets import SecretFiles
from lanes.files.tree import File, is_git_directory, parents
from lanes.git.repository import Repository

DROPPINGS = (
    *("__pycache__", "*.py[co]", "*.egg-info", ".eggs", ".venv", ".tox", ".nox", ".ipynb_checkpoints"),
    *(".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".import_linter_cache", ".dmypy.json"),
    *(".coverage", ".coverage.*", "node_modules", ".eslintcache", ".nyc_output", ".parcel-cache", ".turbo"),
    *("*.tsbuildinfo", "npm-debug.log*", ".gradle", ".DS_Store", "nohup.out"),
)
_DROPPING = re.compile("|".join(map(fnmatch.translate, DROPPINGS)))
# By these, caches and virtual environments announce themselves under any name.
_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")


@dataclass(frozen=True)
class Sieve:
    repository: Repository
    secrets: SecretFiles
    spare_directory: Path
    foreign: Collection[str] = ()
    """Paths that no tree holds although nothing ignores them, such as submodules."""

    def keep(self, found: Mapping[str, bool], read: Callable[[str], File | None]) -> list[str]:
        """What is not plainly scratch among `found`, which says of each path whether it is a directory."""
        candidates = {
            path: is_directory
            for path, is_directory in found.items()
            if not (_DROPPING.match(name := os.path.basename(path)) or is_git_directory(name))
            and not (is_directory and any(read(f"{path}/{marker}") for marker in _MARKERS))
        }
        return sorted(candidates.keys() - self._ignored(candidates, read))

    def objection(self, path: str, size: int) -> str | None:
        """Why a new file cannot be delivered, although whoever made it may expect that."""
        if size > FILE_BYTES_MAX:
            return f"{path} is over {FILE_BYTES_MAX >> 20} MB, so it stays in this lane."
        if holder := next((place for place in (path, *parents(path)) if place in self.foreign), None):
            return (
                f"{holder} is not part of the lane's tree, so what commands change in it stays in this lane."
            )
        if self.secrets.hides(path):
            return f"{path} is named like a secret, so it stays in this lane. --expose keeps it."
        return None

    def _ignored(self, found: Mapping[str, bool], read: Callable[[str], File | None]) -> set[str]:
        """Only git matches exactly as git does. It gets a skeleton, as a lane need not be one directory."""
        if not found:
            return set()
        with tempfile.TemporaryDirectory(dir=self.spare_directory) as skeleton:
            holders = {"", *(holder for path in found for holder in parents(path))}
            for directory in holders.union(path for path in found if found[path]):
                Path(skeleton, directory).mkdir(parents=True, exist_ok=True)
            for path in (os.path.join(holder, ".gitignore") for holder in holders):
                if (rules := read(path)) and rules.mode != "link":
                    Path(skeleton, path).write_bytes(rules.content)
            ignored = self.repository.records(
                *("-C", skeleton, f"--git-dir={self.repository.git_dir}", "--work-tree=."),
                *("check-ignore", "--no-index", "--stdin", "-z"),
                # Without the `./`, a name that begins with a colon would be read as pathspec magic.
                stdin=os.fsencode("".join(f"./{path}\0" for path in found)),
                check=False,
            )
        return {path.removeprefix("./") for path in ignored}
