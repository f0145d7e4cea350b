"""A command's output, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable

import trio

OUTPUT_BYTES_MAX = 16 << 20
_HALF_BYTES = OUTPUT_BYTES_MAX // 2 - 64
_CHUNK_BYTES = 1 << 16
_PIPE_BYTES_MAX = 1 << 20


class Output:
    """A pipe that keeps the head and the tail of what goes through it."""

    def __init__(self, listener: Callable[[bytes], None] | None) -> None:
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        self._listener = listener
        self._head = bytearray()
        self._tail = deque[bytes]()
        self._tail_bytes = 0
        self._total_bytes = 0

    def __enter__(self) -> "Output":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._reader)
        os.close(self.writer)

    async def follow(self) -> None:
        """Until cancelled. The end of the pipe is never awaited, since a stray child could hold it open."""
        while True:
            await trio.lowlevel.wait_readable(self._reader)
            self._take()

    def finish(self) -> bytes:
        for _ in range(_PIPE_BYTES_MAX // _CHUNK_BYTES):
            self._take()
        tail = b"".join(self._tail)[-_HALF_BYTES:]
        dropped = self._total_bytes - len(self._head) - len(tail)
        return bytes(self._head) + (b"\n[%d bytes dropped]\n" % dropped if dropped else b"") + tail

    def _take(self) -> None:
        try:
            chunk = os.read(self._reader, _CHUNK_BYTES)
        except BlockingIOError:
            return
        if self._listener:
            self._listener(chunk)
        self._total_bytes += len(chunk)
        room = _HALF_BYTES - len(self._head)
        self._head += chunk[:room]
        if rest := chunk[room:]:
            self._tail.append(rest)
            self._tail_bytes += len(rest)
            while self._tail_bytes - len(self._tail[0]) >= _HALF_BYTES:
                self._tail_bytes -= len(self._tail.popleft())
