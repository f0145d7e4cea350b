"""This module collects a command's output in bounded memory."""

import os
from collections import deque
from collections.abc import Callable

import trio

OUTPUT_BYTES_MAX = 16 << 20
_HALF_BYTES = OUTPUT_BYTES_MAX // 2 - 64
_CHUNK_BYTES = 1 << 16
_PIPE_BYTES_MAX = 1 << 20


class OutputPipe:
    """This pipe keeps the beginning and the end of what is written to it."""

    def __init__(self, on_output: Callable[[bytes], None] | None) -> None:
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        self._on_output = on_output
        self._head = bytearray()
        self._tail = deque[bytes]()
        self._tail_bytes = 0
        self._total_bytes = 0

    def close(self) -> None:
        os.close(self._reader)
        os.close(self.writer)

    async def read_forever(self) -> None:
        """Read until cancelled. Waiting for end of file could hang, as a child may hold the pipe open."""
        while True:
            await trio.lowlevel.wait_readable(self._reader)
            self._read_chunk()

    def finish(self) -> bytes:
        for _ in range(_PIPE_BYTES_MAX // _CHUNK_BYTES):
            self._read_chunk()
        tail = b"".join(self._tail)[-_HALF_BYTES:]
        dropped = self._total_bytes - len(self._head) - len(tail)
        return bytes(self._head) + (b"\n[%d bytes dropped]\n" % dropped if dropped else b"") + tail

    def _read_chunk(self) -> None:
        try:
            chunk = os.read(self._reader, _CHUNK_BYTES)
        except BlockingIOError:
            return
        if self._on_output:
            self._on_output(chunk)
        self._total_bytes += len(chunk)
        space = _HALF_BYTES - len(self._head)
        self._head += chunk[:space]
        if rest := chunk[space:]:
            self._tail.append(rest)
            self._tail_bytes += len(rest)
            while self._tail_bytes - len(self._tail[0]) >= _HALF_BYTES:
                self._tail_bytes -= len(self._tail.popleft())
