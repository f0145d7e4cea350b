"""From the path that a model wrote to a file of its lane. No path leads out, or into `.git`."""

import os
import posixpath
from collections.abc import Callable
from dataclasses import dataclass

from lanes.files import Contents, File, Refusal, Tree, is_git_directory, parents
from lanes.files.redaction import Redactor, gains_placeholder, placeholder_objection
from lanes.git.ignored import IgnoredFiles
from oplog import Entry, content_id

LINKS_MAX = 40
NAME_BYTES_MAX = 255
PATH_BYTES_MAX = 900
"""This leaves room for the repository's own path within macOS's limit of 1,024 bytes."""


@dataclass(frozen=True)
class FileAccess:
    """Where all of a job's lanes get file contents, and the rules for showing and changing them."""

    contents: Contents
    ignored: IgnoredFiles
    redact: Redactor
    objection: Callable[[str, str], str | None]
    """Given a lane's ID and a path, this says why the lane may not change it, or returns `None`."""


@dataclass(frozen=True)
class LaneFiles:
    """The lane's tree, over the user's ignored files."""

    access: FileAccess
    lane: str
    tree: Tree

    def resolve(self, given: str) -> str:
        """Follow every link in the path, as the kernel would if the lane were a directory."""
        if "\0" in given or len(os.fsencode(given)) > PATH_BYTES_MAX:
            raise Refusal(f"{given[:80]!r} is not a usable path.")
        resolved, remaining, links = "", self._parts(given, given), 0
        while remaining:
            part = remaining.pop()
            if part == "..":
                if not resolved:
                    raise _outside(given)
                resolved = posixpath.dirname(resolved)
            elif is_git_directory(part):
                raise Refusal(f"{given} is inside .git, which file tools may not touch.")
            elif len(os.fsencode(part)) > NAME_BYTES_MAX:
                raise Refusal(f"A file name may be {NAME_BYTES_MAX} bytes long at most.")
            elif (target := self._link(posixpath.join(resolved, part))) is None:
                resolved = posixpath.join(resolved, part)
            elif (links := links + 1) > LINKS_MAX:
                raise Refusal(f"{given} leads through a loop of symbolic links.")
            else:
                remaining += self._parts(target, given)
                resolved = "" if target.startswith("/") else resolved
        if not self.tree.knows(resolved) and self.access.ignored.secrets.hides(resolved):
            raise Refusal(
                f"{resolved} may hold secrets, so it is hidden. The user can allow it with --expose."
            )
        return resolved

    def get(self, path: str) -> File | None:
        if self.tree.knows(path):
            entry = self.tree.get(path)
            return self.access.contents.file(entry) if entry else None
        try:
            return self.access.ignored.get(path)
        except OSError as error:
            raise Refusal(f"Cannot read {path}: {error.strerror}.") from None

    def is_directory(self, path: str) -> bool:
        return not path or self.tree.is_directory(path) or self.access.ignored.is_directory(path)

    def writable(self, given: str) -> str:
        """Resolve a path, and refuse it unless the lane may change it."""
        path = self.resolve(given)
        if objection := self.access.objection(self.lane, path):
            raise Refusal(objection)
        return path

    def check_write(self, path: str, old: File | None, content: bytes) -> None:
        if old is None:
            self._check_can_create(path)
        if gains_placeholder(old.content if old else b"", content):
            raise Refusal(placeholder_objection(path))

    async def entry_of(self, path: str, file: File) -> Entry:
        if entry := self.tree.get(path):
            return entry
        # An ignored file is in no snapshot, and the log must be able to rebuild what was edited.
        await self.access.contents.keep(file.content)
        return Entry(file.mode, content_id(file.content))

    def _check_can_create(self, path: str) -> None:
        if self.is_directory(path):
            raise Refusal(f"{path or '.'} is a directory.")
        for directory in parents(path):
            if not self.tree.is_directory(directory) and self.get(directory):
                raise Refusal(f"{directory} is a file, so {path} cannot be below it.")

    def _link(self, path: str) -> str | None:
        if entry := self.tree.get(path):
            linked = entry.mode == "link"
        else:
            linked = not self.tree.is_directory(path) and self.access.ignored.is_link(path)
        file = self.get(path) if linked else None
        return os.fsdecode(file.content) if file else None

    def _parts(self, path: str, given: str) -> list[str]:
        """Split a path, last part first. The repository's own absolute path stands for the lane's root."""
        if path.startswith(("/", "~/")):
            root = f"{self.access.ignored.root}/"
            if not f"{path}/".startswith(root):
                raise _outside(given)
            path = path[len(root) :]
        return [part for part in reversed(path.split("/")) if part not in ("", ".")]


def _outside(given: str) -> Refusal:
    return Refusal(f"{given} leads outside the repository. Use a path relative to its root.")
