"""Files that the user has but no tree holds: those that git ignores, and those of submodules."""

import os
from pathlib import Path

from lanes.files.disk import read_file
from lanes.files.secrets import SecretFiles
from lanes.files.tree import File, parents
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
        """Anything else that is on disk and not in the base came later, and lanes do not see it."""
        file = read_file(self.root, path)
        return file if file and self._covers(path) else None

    def is_link(self, path: str) -> bool:
        return os.path.islink(self.root / path) and self._covers(path)

    def is_directory(self, path: str) -> bool:
        return os.path.isdir(self.root / path) and self._covers(path)

    def _covers(self, path: str) -> bool:
        if path not in self._ignored:
            nested = any(
                os.path.lexists(self.root / directory / ".git") for directory in (path, *parents(path))
            )
            asked = os.fsencode(f"./{path}\0")
            self._ignored[path] = nested or bool(
                self._repository.git("check-ignore", "-z", "--stdin", stdin=asked, check=False)
            )
        return self._ignored[path]
