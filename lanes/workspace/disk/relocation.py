"""A checkout is not at the repository's path, so that path is translated on the way in and on the way out."""

import os
import re
import shlex
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lanes.files import File
from lanes.workspace.disk.files import copy, create

OVERLAY_HOME, OVERLAY_TMP = Path("/run/pi/home"), Path("/tmp")
# Installed environments contain the repository's absolute path in these files.
_MAY_CONTAIN_ROOT = re.compile(
    r"(^|/)(\.?bin/[^/]+|[^/]+\.(pth|egg-link)|_?_editable_[^/]+|direct_url\.json|pyvenv\.cfg)$"
)
_SCRIPT_BYTES_MAX = 1 << 20


def replace_root(text: bytes, old: Path, new: Path) -> bytes:
    # The root `/srv/app` matches in `file:///srv/app` and `-I/srv/app`, not in `/srv/app2` or `/usr/srv/app`.
    whole_path = rb"(?:(?<![\w.~-])|(?<=-[IL]))" + re.escape(os.fsencode(old)) + rb"(?![\w.-])"
    return re.sub(whole_path, lambda _: os.fsencode(new), text)


@dataclass(frozen=True)
class Relocation:
    """This translates between the repository's root and a lane's. If the two are the same, it changes nothing."""

    user_root: Path
    lane_root: Path
    lane_home: Path = OVERLAY_HOME
    lane_tmp: Path = OVERLAY_TMP

    def copy(self, source: str, target: str) -> None:
        """Copy one of the user's extra files into the lane."""
        status, file = os.lstat(source), None
        if stat.S_ISLNK(status.st_mode):
            file = File("link", os.fsencode(os.readlink(source)))
        elif status.st_size <= _SCRIPT_BYTES_MAX and _MAY_CONTAIN_ROOT.search(
            target.removeprefix(f"{self.lane_root}/")
        ):
            file = File("exec" if status.st_mode & stat.S_IXUSR else "file", Path(source).read_bytes())
        if file and b"\0" not in file.content and (content := self.into_lane(file.content)) != file.content:
            create(target, File(file.mode, content))
        else:
            copy(source, target, status)

    def into_lane(self, text: bytes) -> bytes:
        return replace_root(text, self.user_root, self.lane_root)

    def script(self, script: str) -> str:
        """Make the paths that a command's output showed lead to the lane's files in the next command."""
        parent = str(self.lane_root.parent)
        if self.lane_root == self.user_root or shlex.quote(parent) != parent:
            return script
        # Only the start of a word is a path. After any other character it is a pattern, as in `s#/srv/app##`.
        word = rf"""(?<![^\s"'=<>(]){re.escape(str(self.user_root))}(?![^\s"'/;&|)])"""
        return re.sub(word, lambda _: str(self.lane_root), script)

    def content(self, content: bytes) -> bytes:
        """Return a file's content as it would be on the overlay."""
        return self._out_of_lane(content, OVERLAY_HOME, OVERLAY_TMP)

    def output(self, output: bytes) -> bytes:
        # The overlay's paths would be of no use to the next command, but the variables are.
        return self._out_of_lane(output, "$HOME", "$TMPDIR")

    @contextmanager
    def streaming(self, show: Callable[[bytes], None]) -> Iterator[Callable[[bytes], None]]:
        """Translate output as it arrives. A chunk's end is held back while it could be part of a path."""
        paths = [os.fsencode(path) for path in (self.lane_root, self.lane_home, self.lane_tmp)]
        beginnings = {path[:end] for path in paths for end in range(1, len(path))}
        held = b""

        def write(chunk: bytes) -> None:
            nonlocal held
            text = held + chunk
            held = max(filter(text.endswith, beginnings), key=len, default=b"")
            if ready := text.removesuffix(held):
                show(self.output(ready))

        yield show if self.lane_root == self.user_root else write
        if held:
            show(self.output(held))

    def _out_of_lane(self, text: bytes, home: Path | str, tmp: Path | str) -> bytes:
        if self.lane_root != self.user_root:
            roots = (self.lane_root, self.user_root), (self.lane_root.parent, self.user_root.parent)
            for old, new in (*roots, (self.lane_home, home), (self.lane_tmp, tmp)):
                text = text.replace(os.fsencode(old), os.fsencode(new))
        return text
