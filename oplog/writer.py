"""Appending to a log."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

import trio

from oplog import frames
from oplog.disk import sync_file, sync_path, writing_to
from oplog.errors import StorageError
from oplog.ops import Op
from oplog.reader import Reader


def utc_now() -> datetime:
    return datetime.now(UTC)


class Journal(Protocol):
    """A session's log, as the code that runs a lane sees it."""

    def append(self, op: Op) -> None:
        """Log the op, and fold it into the state."""

    async def sync(self) -> None:
        """Make every logged op durable. Call this before anything that depends on an op leaves the process."""


class LogSink(Protocol):
    """Where the log's lines go: a file, or a simulated disk in tests."""

    def append(self, line: bytes) -> None: ...

    async def sync(self) -> None:
        """Make durable whatever was appended before the call."""


class Writer:
    """Each op is written at once, so that readers see it and a kill loses nothing. Syncs are grouped."""

    def __init__(self, sink: LogSink, read: Reader, now: Callable[[], datetime] = utc_now) -> None:
        self._now = now
        self._sink = sink
        self._checksum = read.checksum
        self._seq = read.seq
        # What a killed process wrote may still be only in the kernel's cache.
        self._durable_seq = 0
        self._syncing: trio.Event | None = None
        self._broken: StorageError | None = None

    def append(self, op: Op, op_id: str) -> Op:
        at = self._now().isoformat(timespec="milliseconds")
        op = op.model_copy(update={"seq": self._seq + 1, "id": op_id, "at": at})
        line, checksum = frames.encode(op, self._checksum)
        with self._until_broken():
            self._sink.append(line)
        self._seq, self._checksum = op.seq, checksum
        return op

    async def sync(self) -> None:
        """Return once all that was appended so far is durable. Concurrent callers share the work."""
        wanted = self._seq
        while self._durable_seq < wanted:
            if self._syncing is not None:
                await self._syncing.wait()
                continue
            self._syncing, covered = trio.Event(), self._seq
            try:
                with self._until_broken():
                    await self._sink.sync()
                self._durable_seq = covered
            finally:
                self._syncing.set()
                self._syncing = None

    @contextmanager
    def _until_broken(self) -> Iterator[None]:
        # One failure stops all writing: the next line would join a half-written one, and after a
        # failed sync the kernel may have dropped data.
        if self._broken:
            raise self._broken
        try:
            yield
        except StorageError as error:
            self._broken = error
            raise


class LogFile:
    def __init__(self, path: Path, descriptor: int) -> None:
        self._path = path
        self._descriptor = descriptor

    def append(self, line: bytes) -> None:
        with writing_to(self._path):
            while line:
                line = line[os.write(self._descriptor, line) :]

    async def sync(self) -> None:
        with writing_to(self._path):
            await trio.to_thread.run_sync(sync_file, self._descriptor)


@contextmanager
def open_log_file(read: Reader) -> Iterator[LogSink]:
    """Open the log for appending. `read` has read all of it, and any torn line after that is moved aside."""
    with writing_to(read.path):
        descriptor = os.open(read.path, os.O_RDWR | os.O_APPEND)
    try:
        with writing_to(read.path):
            if torn := os.pread(descriptor, os.fstat(descriptor).st_size - read.offset, read.offset):
                aside = read.path.with_name(f"torn-at-{read.offset}")
                aside.touch(0o600)
                aside.write_bytes(torn)
                os.ftruncate(descriptor, read.offset)
            sync_path(read.path.parent)
        yield LogFile(read.path, descriptor)
    finally:
        os.close(descriptor)
