"""Installed environments contain the repository's absolute path, which a copy must replace with its own."""

import os
import re
import stat
from pathlib import Path

from lanes.files import File
from lanes.workspace.disk.files import create

_MAY_CONTAIN_ROOT = re.compile(
    r"(^|/)(\.?bin/[^/]+|[^/]+\.(pth|egg-link)|_?_editable_[^/]+|direct_url\.json|pyvenv\.cfg)$"
)
_SCRIPT_BYTES_MAX = 1 << 20


def replace_root(text: bytes, old: Path, new: Path) -> bytes:
    # The root `/srv/app` matches in `file:///srv/app` and `-I/srv/app`, not in `/srv/app2` or `/usr/srv/app`.
    whole_path = rb"(?:(?<![\w.~-])|(?<=-[IL]))" + re.escape(os.fsencode(old)) + rb"(?![\w.-])"
    return re.sub(whole_path, lambda _: os.fsencode(new), text)


def copy_relocated(source: str, target: str, status: os.stat_result, old: Path, new: Path) -> bool:
    """Copy `source` with `old` replaced by `new`. Return False, and copy nothing, if nothing would change."""
    if stat.S_ISLNK(status.st_mode):
        file = File("link", os.fsencode(os.readlink(source)))
    elif status.st_size <= _SCRIPT_BYTES_MAX and _MAY_CONTAIN_ROOT.search(target.removeprefix(f"{new}/")):
        file = File("exec" if status.st_mode & stat.S_IXUSR else "file", Path(source).read_bytes())
    else:
        return False
    if b"\0" in file.content or (content := replace_root(file.content, old, new)) == file.content:
        return False
    create(target, File(file.mode, content))
    return True
