"""A repository's sessions on disk: a directory each, beside the blobs that they share."""

import fcntl
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING

from oplog.blobs import Blobs
from oplog.disk import make_private_directory, sync_path, writing_to
from oplog.errors import CorruptLog, UserError
from oplog.frames import ENVELOPE
from oplog.ids import session_id
from oplog.ops import Branched, Op
from oplog.reader import Reader
from oplog.words import listed

if TYPE_CHECKING:
    from filelock import BaseFileLock

_AT = re.compile(rb'"at":"([^"]+)"')
_TAIL_BYTES = 1 << 16


class Store:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.blobs = Blobs(directory / ".blobs")

    def log_path(self, session: str) -> Path:
        return self.directory / session / "log.jsonl"

    def read(self, session: str) -> Reader:
        return Reader(self.log_path(session))

    def with_origins(self, ops: Iterable[Op]) -> Iterator[Op]:
        """Yield a session's ops. If it was forked from another session, the inherited ops come first."""
        for op in ops:
            if isinstance(op, Branched):
                yield from self.with_origins(self._inherited(op))
            yield op

    def _inherited(self, branch: Branched) -> Iterator[Op]:
        wanted, reader = max([branch.through, *branch.further.values()]), self.read(branch.origin)
        # The rest of the origin's log is not read, because it may be damaged.
        for op in islice(reader, wanted) if reader.path.exists() else ():
            if op.seq <= branch.further.get(op.lane, branch.through):
                yield op
        if reader.seq < wanted:
            raise CorruptLog(f"This session goes on from line {wanted} of {reader.path}, which is missing.")

    def sessions(self) -> list[str]:
        """List the sessions that have logged an op, the most recently active first."""
        times = {path.parent.name: _last_time(path) for path in self.directory.glob("*/log.jsonl")}
        return sorted((session for session in times if times[session]), key=times.__getitem__, reverse=True)

    def lock(self) -> "BaseFileLock":
        """Return the repository's lock, which is held while the user's files are scanned or written."""
        with writing_to(self.directory):
            make_private_directory(self.directory)
        return _file_lock(self.directory / ".lock")

    def create(self, base: str, goal: str) -> str:
        """Claim the next ID for this base and goal. A directory outlives its log, so no ID is reused."""
        with writing_to(self.directory):
            make_private_directory(self.directory)
            for ordinal in count(1):
                # Only one caller can make a directory, so this needs no lock that could block the event loop.
                with suppress(FileExistsError):
                    (self.directory / (session := session_id(base, goal, ordinal))).mkdir(mode=0o700)
                    break
            self.log_path(session).touch(0o600)
            sync_path(self.directory)
        return session

    @contextmanager
    def owning(self, session: str) -> Iterator[None]:
        """Hold the lock that makes this process the session's only writer."""
        lock, owner = _file_lock(self.directory / session / "lock"), self.directory / session / "pid"
        with writing_to(owner.parent):
            try:
                # A reader's `is_running` holds the lock for a moment, so wait a little.
                lock.acquire(timeout=0.2)
            except TimeoutError:
                message = f"Session {session} is still running, in process {owner.read_text()}."
                raise UserError(message, hint="Wait for it, or interrupt that process first.") from None
        try:
            with writing_to(owner):
                owner.write_text(str(os.getpid()))
            yield
        finally:
            lock.release()

    @contextmanager
    def in_use(self, *, alone: bool = False) -> Iterator[None]:
        """Keep `pi gc` apart from writers. For a moment a new blob is in no log, and gc would delete it."""
        descriptor = os.open(self.directory.parent, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        except BlockingIOError:
            os.close(descriptor)
            raise UserError(
                "Another pi is at work in this repository.", hint="Try again when it has ended."
            ) from None
        try:
            yield
        finally:
            os.close(descriptor)

    def is_running(self, session: str) -> bool:
        """Test the writer's lock. The kernel drops a dead process's lock, so unlike a process ID it is never stale."""
        try:
            with (self.directory / session / "lock").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def find_session(self, prefix: str | None) -> str:
        """Return the session whose ID begins with `prefix` or, without one, the newest."""
        sessions = self.sessions()
        if not sessions:
            raise UserError(
                "This repository has no sessions yet.", hint="Start one with `pi plan --fanout GOAL`."
            )
        if prefix is None:
            return sessions[0]
        return single_match(
            [name for name in sessions if name.startswith(prefix)], "session", prefix, sessions
        )

    def op_ids(self, session: str) -> Iterator[str]:
        """Yield op IDs without verifying the log, so that the ops of a damaged log can still be named."""
        with self.log_path(session).open("rb") as log:
            yield from (found["id"].decode() for found in filter(None, map(ENVELOPE.match, log)))

    def find_op(self, prefix: str) -> tuple[str, str | None]:
        """Return the session and op whose ID begins with `prefix`. If it is a session's ID, the op is `None`."""
        found: dict[str, tuple[str, str | None]] = {}
        for session in self.sessions():
            if session.startswith(prefix):
                found[session] = (session, None)
            found |= {op: (session, op) for op in self.op_ids(session) if op.startswith(prefix)}
        if not found:
            raise UserError(
                f"No op or session has an ID that begins with {prefix!r}.", hint="See `pi sessions`."
            )
        return found[single_match(list(found), "op", prefix, [])]


def single_match(matches: list[str], kind: str, asked: str, candidates: list[str]) -> str:
    """Return the only match, or raise an error that lists what the user could have meant."""
    if len(matches) == 1:
        return matches[0]
    choices = matches or candidates
    message = f"{asked!r} matches more than one {kind}." if matches else f"There is no {kind} {asked!r}."
    raise UserError(message, hint=f"Choose from: {listed(choices)}." if choices else "")


def _file_lock(path: Path) -> "BaseFileLock":
    from filelock import FileLock  # Readers take no lock, and save 30 ms without this import.

    # The lock is taken on a worker thread and released on the event loop's, so it cannot be thread-local.
    return FileLock(path, thread_local=False, mode=0o600)


def _last_time(log: Path) -> bytes:
    """Read the time from the log's last op, since copying a repository resets the times of its files."""
    with log.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        for start in (max(0, size - _TAIL_BYTES), 0):
            file.seek(start)
            if times := _AT.findall(file.read().rpartition(b"\n")[0]):
                return bytes(times[-1])
    # Lines without a time mean damage or a newer format, and the session must still be listed.
    return b"0" if b"\n" in log.read_bytes() else b""
