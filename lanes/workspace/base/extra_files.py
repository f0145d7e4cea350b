"""A project needs extra files beside its tree: ignored files such as `.venv`, submodules and huge files."""

import errno
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from trio.from_thread import check_cancelled

from lanes.files import FILE_BYTES_MAX, SecretFiles, Tree, parents
from lanes.git import GitError, Repository
from lanes.workspace.base.scratch_filter import is_tool_artifact
from lanes.workspace.disk.files import copy, is_file
from oplog import Entry

USERS_COPY = Entry("file", "user")
"""This entry stands for an extra file as the user has it, so that only the files that change are hashed."""
COPIED_FILES_MAX = 500
COPIED_BYTES_MAX = 32 << 20
_GITLINK = "160000"


@dataclass
class ExtraFiles:
    root: Path
    files: set[str] = field(default_factory=set)
    directories: set[str] = field(default_factory=set)
    unversioned: set[str] = field(default_factory=set)
    """Submodules, nested repositories and oversize files are not ignored, yet no tree holds them."""
    repositories: set[str] = field(default_factory=set)
    """These are the submodules and nested repositories that git can read, at any depth."""
    watched: set[str] = field(default_factory=set)
    """These files are unversioned, and their own repository does not ignore them. Changing one is work."""
    ignored: dict[str, str] = field(default_factory=dict)
    """This maps each outermost ignored path to one file at or below it, by which a move can be recognised."""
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
    found: dict[str, os.stat_result] = {}
    for start in sorted(roots):
        ancestors = list(parents(start))
        if not any(path in roots or base.get(path) or source + path in excluded for path in ancestors):
            extras.directories.update(ancestors)
            (root / start).parent.mkdir(parents=True, exist_ok=True)
            found.update(_walk(source, start, base, secrets, excluded, extras))
    for path in sorted(extras.unversioned):
        _watch(repository, path, extras, ignored)
    _store(source, found, extras)
    extras.watched &= extras.files
    _choose_samples(ignored, extras)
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


def _watch(repository: Repository, path: str, extras: ExtraFiles, ignored: set[str]) -> None:
    """Watch a file or, if `path` is a repository, the files in it that it does not ignore."""
    if path not in extras.directories:
        extras.watched.add(path)
        return
    listing = ("-C", path, "--git-dir=.git", "--work-tree=.", "ls-files", "-z", "-o", "--exclude-standard")
    # A submodule that is not checked out has no `.git`.
    with suppress(GitError):
        inside = repository.records(*listing, "--cached")
        ignored.update(
            f"{path}/{name.rstrip('/')}" for name in repository.records(*listing, "-i", "--directory")
        )
        extras.repositories.add(path)
        for name in inside:
            _watch(repository, f"{path}/{name.rstrip('/')}", extras, ignored)


def _walk(
    source: str, start: str, base: Tree, secrets: SecretFiles, excluded: set[str], extras: ExtraFiles
) -> Iterator[tuple[str, os.stat_result]]:
    """Create the directories from `start` down, and yield the files that belong in them."""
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
            elif is_file(status) and not base.is_directory(path):
                yield path, status


def _store(source: str, found: dict[str, os.stat_result], extras: ExtraFiles) -> None:
    copied = _worth_copying(found, extras)
    for path, status in found.items():
        check_cancelled()
        target = f"{extras.root}/{path}"
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            if path in copied or not _try_hard_link(source + path, target, status):
                copy(source + path, target, status)
            extras.files.add(path)


def _worth_copying(found: dict[str, os.stat_result], extras: ExtraFiles) -> set[str]:
    """Choose the files that people edit: a hard link is much faster, but shows later edits made in place."""
    watched = {path for path in extras.watched & found.keys() if found[path].st_size <= FILE_BYTES_MAX}
    installed: set[str] = set()
    for directory in sorted(extras.directories):
        parent, _, name = directory.rpartition("/")
        if parent in installed or is_tool_artifact(name):
            installed.add(directory)
    others = (path for path in found.keys() - watched if path.rpartition("/")[0] not in installed)
    copied, bytes_left = set[str](), COPIED_BYTES_MAX
    for _, size, path in sorted((path.count("/"), found[path].st_size, path) for path in others):
        if size <= bytes_left and len(copied) < COPIED_FILES_MAX:
            copied.add(path)
            bytes_left -= size
    return watched | copied


def _choose_samples(ignored: set[str], extras: ExtraFiles) -> None:
    samples = {path.rpartition("/")[0]: path for path in sorted(extras.files)}
    for path in list(samples.values()):
        for directory in parents(path):
            samples.setdefault(directory, path)
    for path in sorted(ignored):
        if (path in extras.files or path in samples) and ignored.isdisjoint(parents(path)):
            extras.ignored[path] = samples.get(path, path)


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
