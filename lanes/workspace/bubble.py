"""One run of bubblewrap. A thread starts it and waits for it, as `with_renames` requires."""

import os
import re
import signal
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

import trio

from lanes.workspace.renames import with_renames

_STARTING_S_MAX = 0.2

T = TypeVar("T")


class Bubble:
    def __init__(self, options: list[str], command: list[str], descriptors: list[int]) -> None:
        self._options, self._command, self._descriptors = options, command, descriptors
        self._starting = threading.Lock()
        self._wanted = True
        self._process: subprocess.Popen[bytes] | None = None
        self._ended = threading.Event()

    async def run(self, root: Path, stdin: IO[bytes], output: int) -> int:
        reader, writer = os.pipe()
        with open(reader, "rb", buffering=0) as info, open(writer, "wb") as their_info:

            def attend() -> int:
                try:
                    return with_renames(partial(self._call, stdin, output, their_info), root)
                finally:
                    self._ended.set()

            try:
                return await _in_own_thread(attend)
            finally:
                await self._kill(info)

    async def settle(self) -> None:
        if self._process and not self._ended.is_set():
            await _in_own_thread(self._ended.wait)

    def _call(self, stdin: IO[bytes], output: int, info: IO[bytes]) -> int:
        with self._starting, info:
            if not self._wanted:
                return -signal.SIGKILL
            self._process = subprocess.Popen(
                [*self._options, "--info-fd", str(info.fileno()), *self._command],
                cwd="/",
                stdin=stdin,
                stdout=output,
                stderr=output,
                pass_fds=[info.fileno(), *self._descriptors],
                start_new_session=True,
            )
        return self._process.wait()

    async def _kill(self, info: IO[bytes]) -> None:
        """Through the sandbox's init, so that bubblewrap's own exit tells us that all processes are gone."""
        with self._starting:
            self._wanted = False
        if self._process is None or self._process.returncode is not None:
            return
        said = b""
        with trio.move_on_after(_STARTING_S_MAX, shield=True):
            await trio.lowlevel.wait_readable(info)
            said = info.read(4096)
        init = re.search(rb'"child-pid": (\d+)', said)
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                # With no init yet, the whole of it is still in bubblewrap's process group.
                os.kill(int(init[1]) if init else -self._process.pid, signal.SIGKILL)


async def _in_own_thread(function: Callable[[], T]) -> T:
    # Commands have their own limit, and must not use up the threads that the log needs.
    return await trio.to_thread.run_sync(function, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1))
