"""A project needs extra files beside its tree: ignored files such as `.venv`, submodules and huge files."""

import errno
import os
import stat
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from trio.from_thread import check_cancelled

from lanes.files import FILE_BYTES_MAX, SecretFiles, Tree, parents
from lanes.git import Repository
from lanes.workspace.disk.files import copy

_GITLINK = "160000"


@dataclass
class ExtraFiles:
    root: Path
    files: list[str] = field(default_factory=list)
    directories: set[str] = field(default_factory=set)
    unversioned: set[str] = field(default_factory=set)
    """Submodules, nested repositories and oversize files are not ignored, yet no tree holds them."""
    hidden_secrets: set[str] = field(default_factory=set)
    """These secret files were left out of the snapshot."""


def snapshot_extra_files(
    repository: Repository, base: Tree, secrets: SecretFiles, private: Collection[Path], root: Path
) -> ExtraFiles:
    """Snapshot the extra files into `root`, except for secrets and for anything under a `private` path."""
    extras = ExtraFiles(root)
    root.mkdir(exist_ok=True)
    _find_unversioned(repository, base, secrets, extras)
    # Bytecode is left out: it is cheap to rebuild, and pytest's puts the user's paths into tracebacks.
    ignored = {path.rstrip("/") for path in repository.ignored() if not f"/{path}".endswith("/__pycache__/")}
    roots = ignored | extras.unversioned
    source, excluded = f"{repository.root}/", set(map(str, private))
    for start in sorted(roots):
        ancestors = list(parents(start))
        if not any(path in roots or base.get(path) or source + path in excluded for path in ancestors):
            extras.directories.update(ancestors)
            (root / start).parent.mkdir(parents=True, exist_ok=True)
            _snapshot_path(source, start, base, secrets, excluded, extras)
    return extras


def _find_unversioned(repository: Repository, base: Tree, secrets: SecretFiles, extras: ExtraFiles) -> None:
    modes = repository.staged_modes()
    for path in {*modes, *repository.untracked()} - base.base.files.keys():
        with suppress(OSError):
            size = (repository.root / path).lstat().st_size
            if secrets.hides(path):
                extras.hidden_secrets.add(path)
            elif modes.get(path) == _GITLINK or path.endswith("/") or size > FILE_BYTES_MAX:
                extras.unversioned.add(path.rstrip("/"))


def _snapshot_path(
    source: str, start: str, base: Tree, secrets: SecretFiles, excluded: set[str], extras: ExtraFiles
) -> None:
    # A hard link exposes later in-place edits. Those are rare in ignored files but usual in a submodule,
    # so a submodule's files are copied unless they are oversize.
    link_from_bytes = FILE_BYTES_MAX if start in extras.unversioned else 0
    pending = [start]
    while pending:
        check_cancelled()
        path = pending.pop()
        if base.get(path) or path.endswith("/.git") or source + path in excluded:
            continue
        # The user may be building or cleaning right now, so any file can disappear.
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            status = os.lstat(source + path)
            if stat.S_ISDIR(status.st_mode):
                (extras.root / path).mkdir(exist_ok=True)
                extras.directories.add(path)
                pending.extend(f"{path}/{name}" for name in os.listdir(source + path))
            elif secrets.hides(path):
                extras.hidden_secrets.add(path)
            elif stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK) and not base.is_directory(path):
                target = f"{extras.root}/{path}"
                if status.st_size < link_from_bytes or not _try_hard_link(source + path, target, status):
                    copy(source + path, target, status)
                extras.files.append(path)


def _try_hard_link(source: str, target: str, status: os.stat_result) -> bool:
    # An overlay cannot copy up a file whose owner or group does not exist in its user namespace.
    owned_by_user = (status.st_uid, status.st_gid) == (os.getuid(), os.getgid())
    if not (owned_by_user and stat.S_ISREG(status.st_mode) and status.st_mode & stat.S_IRUSR):
        return False
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno in (errno.EXDEV, errno.EPERM, errno.EMLINK, errno.ENOTSUP):
            return False
        raise
    return True
