"""Directories that can be rebuilt. A process locks those it uses, and anyone may remove the rest."""

import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from lanes.git.repository import Repository
from oplog import UserError


@dataclass(frozen=True)
class Claim:
    """A directory that is this process's own until it lets go or dies."""

    path: Path
    _lock: int

    def let_go(self) -> None:
        os.close(self._lock)


def cache_directory(repository: Repository) -> Path:
    """Outside the repository, or tools that search upwards would find the user's files from a lane."""
    configured = Path(os.environ.get("XDG_CACHE_HOME", ""))
    usual = (configured if configured.is_absolute() else Path.home() / ".cache") / "pi-lanes"
    for cache in (usual.resolve(), Path(tempfile.gettempdir()).resolve() / f"pi-lanes-{os.getuid()}"):
        existing = next(place for place in (cache, *cache.parents) if os.path.lexists(place))
        planted = existing == cache and cache.lstat().st_uid != os.getuid()
        if os.access(existing, os.W_OK) and not planted and not cache.is_relative_to(repository.root):
            return cache
    raise UserError(
        "There is no directory in which to run commands.",
        hint="Set XDG_CACHE_HOME to a writable directory outside the repository.",
    )


class Scratch:
    """One repository's part of the cache."""

    def __init__(self, repository: Repository) -> None:
        self.path = cache_directory(repository) / sha256(os.fsencode(repository.root)).hexdigest()[:10]

    def claim_new(self, kind: str) -> Claim:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)
        with self._turn():
            claim = _claim(Path(tempfile.mkdtemp(prefix=f"{kind}-", dir=self.path)))
        assert claim
        return claim

    def claim_idle(self, kind: str = "*") -> Iterator[Claim]:
        for path in sorted(self.path.glob(f"{kind}-*")):
            with self._turn():
                claim = _claim(path)
            if claim:
                yield claim

    def sweep(self, kind: str = "*", *, dry_run: bool = False) -> int:
        total_bytes = 0
        for claim in self.claim_idle(kind):
            try:
                total_bytes += _bytes_under(claim.path)
                if not dry_run:
                    remove(claim.path)
            finally:
                claim.let_go()
        return total_bytes

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Keeps a sweep from taking a directory between its creation and its lock."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def sweep(repository: Repository, *, dry_run: bool) -> int:
    """Remove the scratch and caches that no live process uses, and return their size in bytes."""
    return Scratch(repository).sweep(dry_run=dry_run)


def remove(path: Path) -> None:
    """Whatever is at `path`, if anything, whatever its permissions. Follows no link."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISDIR(mode):
        path.unlink()
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        # Only directories are opened up: a file may be a hard link to one of the user's.
        path.chmod(0o700)
        for holder, directories, _ in os.walk(path):
            for directory in (Path(holder, name) for name in directories):
                if not directory.is_symlink():
                    directory.chmod(0o700)
        shutil.rmtree(path)


def _claim(path: Path) -> Claim | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return Claim(path, descriptor)


def _bytes_under(path: Path) -> int:
    """What removing it would free, so not the files that have another name elsewhere."""
    total = 0
    for holder, directories, files in os.walk(path):
        for name in (*directories, *files):
            with suppress(OSError):
                status = os.lstat(os.path.join(holder, name))
                if status.st_nlink == 1 or stat.S_ISDIR(status.st_mode):
                    total += status.st_blocks * 512
    return total
