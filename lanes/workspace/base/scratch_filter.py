"""The scratch filter decides which of the files that a command created are work, and which are scratch."""

import fnmatch
import os
import re
import tempfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from lanes.files import FILE_BYTES_MAX, File, SecretFiles, is_git_directory, parents
from lanes.git import Repository

TOOL_ARTIFACTS = (
    *("__pycache__", "*.py[co]", "*.egg-info", ".eggs", ".venv", ".tox", ".nox", ".ipynb_checkpoints"),
    *(".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".import_linter_cache", ".dmypy.json"),
    *(".coverage", ".coverage.*", "node_modules", ".eslintcache", ".nyc_output", ".parcel-cache", ".turbo"),
    *("*.tsbuildinfo", "npm-debug.log*", ".gradle", ".DS_Store", "nohup.out"),
)
_TOOL_ARTIFACT = re.compile("|".join(map(fnmatch.translate, TOOL_ARTIFACTS)))
# A directory that holds one of these files is a cache or a virtual environment, whatever its name.
_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")


@dataclass(frozen=True)
class ScratchFilter:
    repository: Repository
    secrets: SecretFiles
    temporary_root: Path
    unversioned: Collection[str] = ()
    """No tree holds these paths, such as submodules, although git does not ignore them."""

    def drop_scratch(self, found: Mapping[str, bool], read: Callable[[str], File | None]) -> list[str]:
        """Return the paths that are not plainly scratch. `found` says whether each path is a directory."""
        candidates = {
            path: is_directory
            for path, is_directory in found.items()
            if not (_TOOL_ARTIFACT.match(name := os.path.basename(path)) or is_git_directory(name))
            and not (is_directory and any(read(f"{path}/{marker}") for marker in _MARKERS))
        }
        return sorted(candidates.keys() - self._ignored(candidates, read))

    def why_undeliverable(self, path: str, size: int) -> str | None:
        """Say why a new file cannot be delivered although its author may expect that, or return `None`."""
        if size > FILE_BYTES_MAX:
            return f"{path} is over {FILE_BYTES_MAX >> 20} MB, so it stays in this lane."
        for part in (path, *parents(path)):
            if part in self.unversioned:
                return f"{part} is not part of the lane's tree, so what commands change in it stays in this lane."
        if self.secrets.hides(path):
            return f"{path} is named like a secret, so it stays in this lane. --expose keeps it."
        return None

    def _ignored(self, found: Mapping[str, bool], read: Callable[[str], File | None]) -> set[str]:
        """Ask git which paths are ignored, since only git applies its rules exactly.

        A lane may span several layers, so git gets a skeleton of directories and `.gitignore` files.
        """
        if not found:
            return set()
        with tempfile.TemporaryDirectory(dir=self.temporary_root) as skeleton:
            ancestors = {"", *(parent for path in found for parent in parents(path))}
            for directory in ancestors.union(path for path in found if found[path]):
                Path(skeleton, directory).mkdir(parents=True, exist_ok=True)
            for path in (os.path.join(parent, ".gitignore") for parent in ancestors):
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
