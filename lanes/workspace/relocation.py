"""Installed environments name the repository by its absolute path. A copy of one must name the copy."""

import os
import re
import stat
from pathlib import Path

from lanes.files.tree import File
from lanes.workspace.files import create

_NAMES_THE_ROOT = re.compile(
    r"(^|/)(\.?bin/[^/]+|[^/]+\.(pth|egg-link)|_?_editable_[^/]+|direct_url\.json|pyvenv\.cfg)$"
)
_SCRIPT_BYTES_MAX = 1 << 20


def relocated(text: bytes, old: Path, new: Path) -> bytes:
    # Neither `/srv/app2` nor `/usr/srv/app` is `/srv/app`. `file:///srv/app` and `-I/srv/app` are.
    whole = rb"(?:(?<![\w.~-])|(?<=-[IL]))" + re.escape(os.fsencode(old)) + rb"(?![\w.-])"
    return re.sub(whole, lambda _: os.fsencode(new), text)


def copy_relocated(source: str, place: str, status: os.stat_result, old: Path, new: Path) -> bool:
    """Copy `source` if it has to be rewritten on the way, and say whether it had."""
    if stat.S_ISLNK(status.st_mode):
        file = File("link", os.fsencode(os.readlink(source)))
    elif status.st_size <= _SCRIPT_BYTES_MAX and _NAMES_THE_ROOT.search(place.removeprefix(f"{new}/")):
        file = File("exec" if status.st_mode & stat.S_IXUSR else "file", Path(source).read_bytes())
    else:
        return False
    if b"\0" in file.content or (content := relocated(file.content, old, new)) == file.content:
        return False
    create(place, File(file.mode, content))
    return True
