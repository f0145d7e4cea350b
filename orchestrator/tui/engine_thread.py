"""The conversation runs on a trio thread of its own, because Textual needs the main thread for asyncio."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import trio

from orchestrator.api.conversation import Conversation
from orchestrator.tui.event_buffer import EventBuffer

T = TypeVar("T")
Work = Callable[[Conversation], Awaitable[T]]


class Interrupted(Exception):
    """The work was cancelled, and has finished cleaning up."""


class EngineThread:
    """Only functions that are passed to `start` or `call` may use `conversation` and `events`."""

    def __init__(self, directory: Path, settings: dict[str, Any], *, keep_history: bool) -> None:
        self.events = events = EventBuffer()
        self.conversation = Conversation(directory, observer=events, keep_history=keep_history, **settings)
        if self.conversation.record:
            events.on_open(self.conversation.record)
        self._work_scope = trio.CancelScope()
        ready = threading.Event()
        self._thread = threading.Thread(target=trio.run, args=(self._serve, ready), name="engine")
        self._thread.start()
        ready.wait()

    def start(self, work: Work[T]) -> asyncio.Future[T]:
        """Start work that `interrupt` can cancel. The previous work must have ended."""
        self._work_scope = trio.CancelScope()
        return self._submit(work, self._work_scope)

    def call(self, function: Callable[[Conversation], T]) -> asyncio.Future[T]:
        """Call `function` while any running work is at an `await`, so that it sees a consistent record."""

        async def work(conversation: Conversation) -> T:
            return function(conversation)

        return self._submit(work, trio.CancelScope())

    def interrupt(self) -> None:
        self._token.run_sync_soon(self._work_scope.cancel)

    def close(self) -> None:
        """Cancel the running work, and wait until its commands have ended and its log is durable."""
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._nursery.cancel_scope.cancel)
        self._thread.join()

    def _submit(self, work: Work[T], scope: trio.CancelScope) -> asyncio.Future[T]:
        outcome = Future[T]()
        # A running future cannot be cancelled, so setting its result is safe even if the waiter has given up.
        outcome.set_running_or_notify_cancel()

        async def run() -> None:
            try:
                with scope:
                    outcome.set_result(await work(self.conversation))
                    return
                raise Interrupted
            except Exception as error:
                outcome.set_exception(error)

        self._token.run_sync_soon(self._nursery.start_soon, run)
        return asyncio.wrap_future(outcome)

    async def _serve(self, ready: threading.Event) -> None:
        self._token = trio.lowlevel.current_trio_token()
        async with trio.open_nursery() as self._nursery:
            ready.set()
            await trio.sleep_forever()
