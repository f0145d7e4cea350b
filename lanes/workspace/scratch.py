"""Directories that can be rebuilt. A process locks those it uses, and anyone may remove the rest."""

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

from lanes.git.repository import Repository
from lanes.workspace.files import remove
from oplog import UserError
from oplog.disk import writing_to

BASE_IDLE_S_MAX = 7 * 24 * 3600


@dataclass(frozen=True)
class Claim:
    """A directory that is this process's own until it lets go or dies."""

    path: Path
    _lock: int

    def let_go(self) -> None:
        # Closing is not enough while a child that is being started still has the descriptor.
        fcntl.flock(self._lock, fcntl.LOCK_UN)
        os.close(self._lock)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.let_go()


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
    """The cache holds a `run-*` directory for each process, and `base-*` checkouts that outlast them."""

    def __init__(self, repository: Repository) -> None:
        self.path = cache_directory(repository)
        self._root = repository.root
        self._key = sha256(os.fsencode(repository.root)).hexdigest()[:12]

    def claim_run(self) -> Claim:
        """Always a new one, so that nothing left of a killed process can reach into it."""
        return self._claim_new("run-")

    def claim_base(self) -> Claim:
        claim = next(self._claim_idle(self._is_own_base), None) or self._claim_new(f"base-{self._key}-")
        (claim.path / "origin").write_bytes(os.fsencode(self._root))
        return claim

    @contextmanager
    def slot(self) -> Iterator[int]:
        """The lowest number that no other command in this repository holds, in any process."""
        for number in count():
            place = self.path / "slots" / f"{self._key}-{number}"
            place.mkdir(parents=True, exist_ok=True)
            if claim := _claim(place):
                with claim:
                    yield number
                return

    def sweep_abandoned(self) -> None:
        """Best effort: what cannot be removed now is left for a later process."""
        with suppress(OSError):
            for claim in self._claim_idle(_is_abandoned):
                with claim, suppress(OSError):
                    remove(claim.path)

    def sweep(self, *, dry_run: bool) -> int:
        total_bytes = 0
        for claim in self._claim_idle(lambda path: self._is_own_base(path) or _is_abandoned(path)):
            with claim, writing_to(claim.path):
                total_bytes += _bytes_under(claim.path)
                if not dry_run:
                    remove(claim.path)
        return total_bytes

    def _is_own_base(self, path: Path) -> bool:
        return path.name.startswith(f"base-{self._key}-")

    def _claim_new(self, prefix: str) -> Claim:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._turn():
            claim = _claim(Path(tempfile.mkdtemp(prefix=prefix, dir=self.path)))
        assert claim
        return claim

    def _claim_idle(self, wanted: Callable[[Path], bool]) -> Iterator[Claim]:
        for path in filter(wanted, sorted([*self.path.glob("run-*"), *self.path.glob("base-*")])):
            with self._turn():
                claim = _claim(path)
            if claim:
                yield claim

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Keeps a sweep from taking a directory between its creation and its lock."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def _claim(path: Path) -> Claim | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return Claim(path, descriptor)


def _is_abandoned(path: Path) -> bool:
    """Of an idle directory: unless it is the base of a repository that is still there, and still used."""
    origin = path / "origin"
    try:
        recent = time.time() - origin.stat().st_mtime < BASE_IDLE_S_MAX
        return not (recent and os.path.isdir(origin.read_bytes()))
    except FileNotFoundError:
        return True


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
