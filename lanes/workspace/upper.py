"""The upper directory of an overlay, which holds only how a lane differs from the ground.

A character device in it (a whiteout) hides the same path below. A directory marked opaque hides all
that the same directory holds below.
"""

import os
import stat
from pathlib import Path

from lanes.files.disk import read_file
from lanes.files.tree import File, Tree, parents
from lanes.workspace.files import ensure_directory, remove
from lanes.workspace.ground import Ground
from lanes.workspace.layer import Layer, Walk

_OPAQUE = "user.overlay.opaque"


class Upper(Layer):
    def __init__(self, root: Path, ground: Ground) -> None:
        super().__init__(root, ground.tree)
        self._ground = ground

    def _make_directory(self, place: Path) -> None:
        was_hiding = place.is_symlink() or (place.exists() and not place.is_dir())
        ensure_directory(place)
        if was_hiding:
            os.setxattr(place, _OPAQUE, b"y")

    def _delete(self, path: str, tree: Tree) -> None:
        self._make_way(path)
        self._hide(path)
        for directory in parents(path):
            place = self.root / directory
            if tree.is_directory(directory) or directory in self._ground.carried.directories:
                break
            if not all(stat.S_ISCHR(entry.lstat().st_mode) for entry in place.iterdir()):
                break
            remove(place)
            self._hide(directory)

    def _hide(self, path: str) -> None:
        # A whiteout with nothing below it can show up in listings as a name that cannot be opened.
        tree, carried = self._ground.tree, self._ground.carried
        below = tree.get(path) or tree.is_directory(path) or os.path.lexists(carried.root / path)
        if below and not any(map(self._is_opaque, parents(path))):
            os.mknod(self.root / path, stat.S_IFCHR, os.makedev(0, 0))

    def _is_opaque(self, directory: str) -> bool:
        place = self.root / directory
        return _OPAQUE in os.listxattr(place) and os.getxattr(place, _OPAQUE) == b"y"

    def _vanished(self, walk: Walk) -> set[str]:
        hidden = {path for path in walk.strangers if self.shows.get(path)}
        covers = [
            *filter(self._is_opaque, walk.directories),
            *filter(self.shows.is_directory, walk.strangers),
        ]
        if prefixes := tuple(f"{directory}/" for directory in covers):
            hidden.update(path for path in self.shows.listing() if path.startswith(prefixes))
        return super()._vanished(walk) | (hidden - walk.known.keys())

    def _visible(self, path: str) -> File | None:
        if os.path.lexists(self.root / path):
            return read_file(self.root, path)
        return read_file(self._ground.base_root if self.shows.get(path) else self._ground.carried.root, path)
