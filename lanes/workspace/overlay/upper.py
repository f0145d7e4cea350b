"""An overlay's upper directory holds only a lane's differences from the shared base.

A character device in it (a whiteout) hides the same path in the lower layers. A directory that is
marked opaque hides everything that the lower layers have under the same path.
"""

import os
import stat
from pathlib import Path

from lanes.files import Tree, parents
from lanes.workspace.disk.files import ensure_directory, remove
from lanes.workspace.lane.layer import LayerListing, WritableLayer

_OPAQUE = "user.overlay.opaque"


class UpperLayer(WritableLayer):
    def _make_directory(self, target: Path) -> None:
        was_hiding = target.is_symlink() or (target.exists() and not target.is_dir())
        ensure_directory(target)
        if was_hiding:
            os.setxattr(target, _OPAQUE, b"y")

    def _delete(self, path: str, tree: Tree) -> None:
        self._clear_path(path)
        self._add_whiteout(path)
        for directory in parents(path):
            target = self.root / directory
            if tree.is_directory(directory) or directory in self.shared.extras.directories:
                break
            if not all(stat.S_ISCHR(entry.lstat().st_mode) for entry in target.iterdir()):
                break
            remove(target)
            self._add_whiteout(directory)

    def _add_whiteout(self, path: str) -> None:
        # A whiteout with nothing below it can show up in listings as a name that cannot be opened.
        tree, extras = self.shared.tree, self.shared.extras
        exists_below = tree.get(path) or tree.is_directory(path) or os.path.lexists(extras.root / path)
        if exists_below and not any(map(self._is_opaque, parents(path))):
            os.mknod(self.root / path, stat.S_IFCHR, os.makedev(0, 0))

    def _is_opaque(self, directory: str) -> bool:
        target = self.root / directory
        return _OPAQUE in os.listxattr(target) and os.getxattr(target, _OPAQUE) == b"y"

    def deleted_paths(self, listing: LayerListing) -> set[str]:
        hidden = {path for path in listing.unknown if self.tree.get(path)}
        masking = [
            *filter(self._is_opaque, listing.directories),
            *filter(self.tree.is_directory, listing.unknown),
        ]
        if prefixes := tuple(f"{directory}/" for directory in masking):
            hidden.update(path for path in self.tree.listing() if path.startswith(prefixes))
        return super().deleted_paths(listing) | (hidden - listing.known.keys())

    def holder_of(self, path: str) -> Path | None:
        masked = False
        for part in (*reversed(list(parents(path))), path):
            try:
                mode = (self.root / part).lstat().st_mode
            except OSError:
                lower = () if masked else (self.shared.tree_root, self.shared.extras.root)
                return next((root for root in lower if os.path.lexists(root / path)), None)
            if not stat.S_ISDIR(mode):
                return self.root if part == path and not stat.S_ISCHR(mode) else None
            masked = masked or (bool(mode & stat.S_IRUSR) and self._is_opaque(part))
        return self.root
