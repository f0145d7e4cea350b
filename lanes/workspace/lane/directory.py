"""A lane directory holds one lane's files, its home directory and its temporary directory."""

import tempfile
from abc import abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

from lanes.workspace.base.private_git import GIT_IDENTITY
from lanes.workspace.base.shared_base import SharedBase
from lanes.workspace.disk.files import remove
from lanes.workspace.lane.layer import WritableLayer
from lanes.workspace.process.runner import Launcher


class LanePaths(NamedTuple):
    """A command sees its lane at these paths."""

    root: Path
    home: Path
    tmp: Path


class LaneDirectory(Launcher):
    reusable: ClassVar[bool]
    """A directory is reusable if clearing it for another lane is cheaper than making a new one."""
    objects_mount: ClassVar[Path | None] = None
    """Commands find the user's git objects here. `None` means at their real path."""
    paths: LanePaths
    layer: WritableLayer

    def __init__(self, shared: SharedBase) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="", dir=shared.run_directory))
        self.shared, self.limits = shared, shared.limits

    def clear(self) -> None:
        """Reset the directory to the base, leaving no trace of an earlier lane."""
        home = self.path / "home"
        for path in (home, self.path / "tmp"):
            remove(path)
            path.mkdir(parents=True)
        for name in self.shared.policy.home_links:
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).symlink_to(Path.home() / name)
        if not (home / ".gitconfig").is_symlink():
            (home / ".gitconfig").write_text(GIT_IDENTITY)
        self.layer = self._reset_layer()

    @abstractmethod
    def _reset_layer(self) -> WritableLayer: ...
