"""This module reads the user's files that are in no tree: files that git ignores, and files in submodules."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from lanes.files import File, SecretFiles, parents, read_file
from lanes.git.repository import Repository


class IgnoredFiles:
    def __init__(self, repository: Repository, secrets: SecretFiles) -> None:
        self._repository = repository
        self._ignored: dict[str, bool] = {}
        self.secrets = secrets

    @property
    def root(self) -> Path:
        return self._repository.root

    def get(self, path: str) -> File | None:
        """Read the file if it is ignored. Any other file that the base lacks was created later, and is hidden from lanes."""
        file = read_file(self.root, path)
        return file if file and self._is_ignored(path) else None

    def is_link(self, path: str) -> bool:
        return os.path.islink(self.root / path) and self._is_ignored(path)

    def is_directory(self, path: str) -> bool:
        return os.path.isdir(self.root / path) and self._is_ignored(path)

    def _is_ignored(self, path: str) -> bool:
        if path not in self._ignored:
            in_submodule = any(os.path.lexists(self.root / part / ".git") for part in (path, *parents(path)))
            stdin = os.fsencode(f"./{path}\0")
            self._ignored[path] = in_submodule or bool(
                self._repository.git("check-ignore", "-z", "--stdin", stdin=stdin, check=False)
            )
        return self._ignored[path]


def ignored_changed_since(repository: Repository, since_s: float) -> bool:
    """Tell whether an ignored file was written after `since_s`. Bytecode changes with every run, and is left out."""
    pending = [repository.root / path for path in repository.ignored()]
    while pending:
        path = pending.pop()
        with suppress(OSError):
            if path.name == "__pycache__" or path == repository.sessions_dir:
                continue
            if stat.S_ISDIR((status := path.lstat()).st_mode):
                pending += path.iterdir()
            elif status.st_mtime > since_s:
                return True
    return False
