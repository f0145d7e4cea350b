"""What a project needs beside its tree: ignored files such as `.venv`, submodules and oversize files."""

import errno
import os
import stat
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from trio.from_thread import check_cancelled

from lanes.files.disk import FILE_BYTES_MAX
from lanes.files.secrets import SecretFiles
from lanes.files.tree import Tree, parents
from lanes.git.repository import Repository
from lanes.workspace.files import copy

_GITLINK = "160000"


@dataclass
class Carried:
    root: Path
    files: list[str] = field(default_factory=list)
    directories: set[str] = field(default_factory=set)
    foreign: set[str] = field(default_factory=set)
    """Submodules, nested repositories and oversize files: not ignored, yet in no tree."""
    withheld: set[str] = field(default_factory=set)
    """The secret files that were left behind."""


def carry(
    repository: Repository, base: Tree, secrets: SecretFiles, private: Collection[Path], root: Path
) -> Carried:
    """Snapshot them into `root`, except for secrets and for what lies in a `private` place."""
    carried = Carried(root)
    root.mkdir(exist_ok=True)
    _find_foreign(repository, base, secrets, carried)
    # Bytecode is cheap to make again, and pytest's names the user's files in its tracebacks.
    ignored = {path.rstrip("/") for path in repository.ignored() if not f"/{path}".endswith("/__pycache__/")}
    tops = ignored | carried.foreign
    off_limits = set(map(str, private))
    for top in sorted(tops):
        above = list(parents(top))
        if not any(
            holder in tops or base.get(holder) or f"{repository.root}/{holder}" in off_limits
            for holder in above
        ):
            carried.directories.update(above)
            (root / top).parent.mkdir(parents=True, exist_ok=True)
            _carry_tree(f"{repository.root}/", top, base, secrets, off_limits, carried)
    return carried


def _find_foreign(repository: Repository, base: Tree, secrets: SecretFiles, carried: Carried) -> None:
    modes = repository.staged_modes()
    for path in {*modes, *repository.untracked()} - base.base.files.keys():
        with suppress(OSError):
            size = (repository.root / path).lstat().st_size
            if secrets.hides(path):
                carried.withheld.add(path)
            elif modes.get(path) == _GITLINK or path.endswith("/") or size > FILE_BYTES_MAX:
                carried.foreign.add(path.rstrip("/"))


def _carry_tree(
    source: str, top: str, base: Tree, secrets: SecretFiles, off_limits: set[str], carried: Carried
) -> None:
    # A hard link shows later edits made in place: rare among ignored files, usual in a submodule.
    link_from_bytes = FILE_BYTES_MAX if top in carried.foreign else 0
    pending = [top]
    while pending:
        check_cancelled()
        path = pending.pop()
        if base.get(path) or path.endswith("/.git") or source + path in off_limits:
            continue
        # The user may be building or cleaning just now.
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            status = os.lstat(source + path)
            if stat.S_ISDIR(status.st_mode):
                (carried.root / path).mkdir(exist_ok=True)
                carried.directories.add(path)
                pending.extend(f"{path}/{name}" for name in os.listdir(source + path))
            elif secrets.hides(path):
                carried.withheld.add(path)
            elif stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK) and not base.is_directory(path):
                place = f"{carried.root}/{path}"
                if status.st_size < link_from_bytes or not _link(source + path, place, status):
                    copy(source + path, place, status)
                carried.files.append(path)


def _link(source: str, place: str, status: os.stat_result) -> bool:
    # An overlay cannot copy up a file whose owner or group does not exist in its user namespace.
    ours = (status.st_uid, status.st_gid) == (os.getuid(), os.getgid())
    if not (ours and stat.S_ISREG(status.st_mode) and status.st_mode & stat.S_IRUSR):
        return False
    try:
        os.link(source, place)
    except OSError as error:
        if error.errno in (errno.EXDEV, errno.EPERM, errno.EMLINK, errno.ENOTSUP):
            return False
        raise
    return True
