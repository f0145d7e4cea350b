"""This module recognises the user's files that are in no tree, because they are ignored or in a submodule."""

import os
from collections import defaultdict
from contextlib import suppress
from functools import cached_property

from lanes.files import File, Listing, SecretFiles, TooLarge, read_file
from lanes.git import Repository
from lanes.git.ignored import IgnoredFiles
from oplog import content_id
from orchestrator.delivery.branch.head import Head


class PrivateFiles:
    def __init__(self, repository: Repository, head: Head, base: Listing) -> None:
        self._repository = repository
        self._head = head
        self._base = base
        self._ignored = IgnoredFiles(repository, SecretFiles())

    def get(self, path: str) -> File | None:
        if path not in self._base and path not in self._head.files:
            with suppress(TooLarge, PermissionError):
                return self._ignored.get(path)
        return None

    def find(self, content: bytes, name: str) -> str | None:
        """Return the file that alone has this content, if any. A submodule's file must also have this name.

        Wholly ignored directories are not searched: they hold packages and builds, which people do copy and commit.
        """
        for path in (
            (*self._by_size.get(len(content), ()), *self._in_submodules.get(name, ())) if content else ()
        ):
            with suppress(TooLarge, PermissionError):
                if (file := read_file(self._repository.root, path)) and file.content == content:
                    return None if content_id(content) in self._head.content_ids else path
        return None

    @cached_property
    def _by_size(self) -> dict[int, list[str]]:
        found = defaultdict[int, list[str]](list)
        for path in self._repository.ignored():
            with suppress(OSError):
                if not path.endswith("/"):
                    found[(self._repository.root / path).lstat().st_size].append(path)
        return found

    @cached_property
    def _in_submodules(self) -> dict[str, list[str]]:
        found, root = defaultdict[str, list[str]](list), self._repository.root
        for submodule in sorted(self._head.submodules):
            for directory, _, names in os.walk(root / submodule):
                inside = os.path.relpath(directory, root)
                for name in names:
                    found[name].append(f"{inside}/{name}")
        return found
