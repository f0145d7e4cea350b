"""The process at the top of a command. A thread starts it and waits for it, as interception requires."""

import signal
import subprocess
import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import IO, TypeVar

import trio

from lanes.workspace.interception import Interceptor

T = TypeVar("T")


class Child:
    def __init__(
        self, argv: Sequence[str], descriptors: Collection[int], interceptor: Interceptor | None
    ) -> None:
        self._argv, self._descriptors, self._interceptor = argv, descriptors, interceptor
        self._starting = threading.Lock()
        self._wanted = True
        self._process: subprocess.Popen[bytes] | None = None
        self._ended = threading.Event()

    @property
    def running_pid(self) -> int | None:
        return self._process.pid if self._process and self._process.returncode is None else None

    async def run(self, stdin: IO[bytes], output: int) -> int:
        """If this is cancelled, the process has either started or never will. The caller must end it."""

        def attend() -> int:
            call = partial(self._call, stdin, output)
            try:
                return self._interceptor.around(call) if self._interceptor else call()
            finally:
                self._ended.set()

        try:
            return await _in_own_thread(attend)
        finally:
            with self._starting:
                self._wanted = False

    async def settle(self) -> None:
        if self._process and not self._ended.is_set():
            await _in_own_thread(self._ended.wait)

    def _call(self, stdin: IO[bytes], output: int) -> int:
        with self._starting:
            if not self._wanted:
                return -signal.SIGKILL
            self._process = subprocess.Popen(
                self._argv,
                cwd="/",
                stdin=stdin,
                stdout=output,
                stderr=output,
                pass_fds=self._descriptors,
                start_new_session=True,
            )
        return self._process.wait()


async def _in_own_thread(function: Callable[[], T]) -> T:
    # Commands have their own limit, and must not use up the threads that the log needs.
    return await trio.to_thread.run_sync(function, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1))
