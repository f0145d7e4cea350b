"""One lane's place on disk: its files, its home and its temporary directory."""

import shutil
from abc import ABC, abstractmethod
from pathlib import Path
from typing import IO, ClassVar, NamedTuple

from lanes.git.repository import Repository
from lanes.workspace.child import Child
from lanes.workspace.files import remove
from lanes.workspace.ground import Ground
from lanes.workspace.layer import Layer
from lanes.workspace.private_git import IDENTITY
from oplog import UserError


class View(NamedTuple):
    """The paths as a command sees them."""

    root: Path
    home: Path
    tmp: Path


class Room(ABC):
    reusable: ClassVar[bool]
    """Whether clearing it for another lane is cheaper than making a new one."""
    view: View
    layer: Layer

    def __init__(self, directory: Path, ground: Ground) -> None:
        self.directory = directory
        self.ground = ground
        self._child: Child | None = None

    @staticmethod
    @abstractmethod
    def objects_seen_at(repository: Repository) -> Path:
        """Where commands find the user's git objects."""

    def clear(self) -> None:
        """Show the base, with no trace of an earlier lane."""
        home = self.directory / "home"
        for place in (home, self.directory / "tmp"):
            remove(place)
            place.mkdir(parents=True)
        for name in self.ground.reach.in_home:
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).symlink_to(Path.home() / name)
        if not (home / ".gitconfig").is_symlink():
            (home / ".gitconfig").write_text(IDENTITY)
        self.layer = self._fresh_layer()

    @abstractmethod
    def _fresh_layer(self) -> Layer: ...

    @abstractmethod
    async def execute(self, argv: list[str], stdin: IO[bytes], output: int) -> int:
        """Run `argv` confined, with an empty environment. However this ends, its processes are killed."""

    async def settle(self) -> None:
        """Wait until they are gone. Before that, the room's files must not be touched."""
        if self._child:
            await self._child.settle()


def find_bash() -> str:
    if bash := shutil.which("bash"):
        return str(Path(bash).absolute())
    raise UserError(
        "Cannot find bash, which runs the lanes' commands.", hint="Install it, or put it on PATH."
    )
