"""The cache's directories can all be rebuilt. A process locks those it uses, and any may remove the rest."""

import fcntl
import os
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from pathlib import Path

from lanes.git import Repository
from lanes.workspace.disk.files import remove
from oplog import UserError, writing_to

BASE_IDLE_S_MAX = 7 * 24 * 3600


@dataclass(frozen=True)
class DirectoryLock:
    """This process owns the locked directory until it leaves the `with` block or dies."""

    path: Path
    _descriptor: int

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        # Closing alone would not unlock while a child that is being started still has the descriptor.
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        os.close(self._descriptor)


def cache_directory(repository: Repository) -> Path:
    """Choose a directory outside the repository, or tools that search upwards would find the user's files."""
    configured = Path(os.environ.get("XDG_CACHE_HOME", ""))
    default = (configured if configured.is_absolute() else Path.home() / ".cache") / "pi-lanes"
    for cache in (default.resolve(), Path(tempfile.gettempdir()).resolve() / f"pi-lanes-{os.getuid()}"):
        existing = next(path for path in (cache, *cache.parents) if os.path.lexists(path))
        owned_by_other = existing == cache and cache.lstat().st_uid != os.getuid()
        if os.access(existing, os.W_OK) and not owned_by_other and not cache.is_relative_to(repository.root):
            return cache
    hint = "Set XDG_CACHE_HOME to a writable directory outside the repository."
    raise UserError("There is no directory in which to run commands.", hint=hint)


class WorkspaceCache:
    """The cache holds a `run-*` directory for each process, and `base-*` checkouts that outlast them."""

    def __init__(self, repository: Repository) -> None:
        self.path = cache_directory(repository)
        self._root = repository.root
        self._key = sha256(os.fsencode(repository.root)).hexdigest()[:12]

    def lock_run_directory(self) -> DirectoryLock:
        """Lock a new directory, never an old one that a killed process's children could still write to."""
        return self._lock_new("run-")

    def lock_base_directory(self) -> DirectoryLock:
        idle = next(self._lock_idle(self._is_own_base), None)
        lock = idle or self._lock_new(f"base-{self._key}-")
        (lock.path / "origin").write_bytes(os.fsencode(self._root))
        return lock

    @contextmanager
    def slot(self) -> Iterator[int]:
        """Hold the lowest number that no other command in this repository holds, in any process."""
        for number in count():
            path = self.path / "slots" / f"{self._key}-{number}"
            path.mkdir(parents=True, exist_ok=True)
            if lock := _try_lock(path):
                with lock:
                    yield number
                return

    def remove_abandoned(self) -> None:
        """Remove abandoned directories. Whatever cannot be removed now is left for a later process."""
        with suppress(OSError):
            for lock in self._lock_idle(_is_abandoned):
                with lock, suppress(OSError):
                    remove(lock.path)

    def remove_unused(self, *, dry_run: bool) -> int:
        total_bytes = 0
        for lock in self._lock_idle(lambda path: self._is_own_base(path) or _is_abandoned(path)):
            with lock, writing_to(lock.path):
                total_bytes += _bytes_under(lock.path)
                if not dry_run:
                    remove(lock.path)
        return total_bytes

    def _is_own_base(self, path: Path) -> bool:
        return path.name.startswith(f"base-{self._key}-")

    def _lock_new(self, prefix: str) -> DirectoryLock:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._cache_lock():
            lock = _try_lock(Path(tempfile.mkdtemp(prefix=prefix, dir=self.path)))
        assert lock
        return lock

    def _lock_idle(self, wanted: Callable[[Path], bool]) -> Iterator[DirectoryLock]:
        for path in filter(wanted, sorted([*self.path.glob("run-*"), *self.path.glob("base-*")])):
            with self._cache_lock():
                lock = _try_lock(path)
            if lock:
                yield lock

    @contextmanager
    def _cache_lock(self) -> Iterator[None]:
        """Lock the whole cache, so that no cleanup takes a new directory before its creator has locked it."""
        descriptor = os.open(self.path, os.O_RDONLY)
        with DirectoryLock(self.path, descriptor):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield


def _try_lock(path: Path) -> DirectoryLock | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return DirectoryLock(path, descriptor)


def _is_abandoned(path: Path) -> bool:
    """An unlocked directory is abandoned unless it is the recently used base of an existing repository."""
    origin = path / "origin"
    try:
        recent = time.time() - origin.stat().st_mtime < BASE_IDLE_S_MAX
        return not (recent and os.path.isdir(origin.read_bytes()))
    except FileNotFoundError:
        return True


def _bytes_under(path: Path) -> int:
    """Count the bytes that removing `path` would free, which leaves out files with other hard links."""
    total = 0
    for parent, directories, files in os.walk(path):
        for name in (*directories, *files):
            with suppress(OSError):
                status = os.lstat(os.path.join(parent, name))
                if status.st_nlink == 1 or stat.S_ISDIR(status.st_mode):
                    total += status.st_blocks * 512
    return total
