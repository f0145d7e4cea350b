"""The conversation's thread, and the only two ways onto it."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import trio

from orchestrator.api.conversation import Conversation
from orchestrator.tui.relay import Relay

T = TypeVar("T")


class Interrupted(Exception):
    """A call was cancelled, and has wound down."""


class Engine:
    """`conversation` and `relay` may be touched only by functions that are given to `start` or `look`."""

    def __init__(self, conversation: Conversation, relay: Relay) -> None:
        self.conversation = conversation
        self.relay = relay
        self._call = trio.CancelScope()
        ready = threading.Event()
        self._thread = threading.Thread(target=trio.run, args=(self._serve, ready), name="engine")
        self._thread.start()
        ready.wait()

    def start(self, work: Callable[[], Awaitable[T]]) -> asyncio.Future[T]:
        """One at a time."""
        outcome, scope = _uncancellable(Future[T]()), trio.CancelScope()

        async def call() -> None:
            try:
                with scope:
                    outcome.set_result(await work())
                    return
                raise Interrupted
            except Exception as error:
                outcome.set_exception(error)

        self._call = scope
        self._token.run_sync_soon(self._nursery.start_soon, call)
        return asyncio.wrap_future(outcome)

    async def look(self, function: Callable[[], T]) -> T:
        """Runs between the steps of a call, so it sees the record at rest."""
        outcome = _uncancellable(Future[T]())

        def call() -> None:
            try:
                outcome.set_result(function())
            except Exception as error:
                outcome.set_exception(error)

        self._token.run_sync_soon(call)
        return await asyncio.wrap_future(outcome)

    def interrupt(self) -> None:
        self._token.run_sync_soon(self._call.cancel)

    def close(self) -> None:
        """Interrupts the call, and waits until its commands have ended and its log is durable."""
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._nursery.cancel_scope.cancel)
        self._thread.join()

    async def _serve(self, ready: threading.Event) -> None:
        self._token = trio.lowlevel.current_trio_token()
        async with trio.open_nursery() as self._nursery:
            ready.set()
            await trio.sleep_forever()


@contextmanager
def running_engine(directory: Path, settings: dict[str, Any], *, keep_history: bool) -> Iterator[Engine]:
    relay = Relay()
    conversation = Conversation(directory, observer=relay, keep_history=keep_history, **settings)
    if conversation.record:
        relay.on_open(conversation.record)
    engine = Engine(conversation, relay)
    try:
        yield engine
    finally:
        engine.close()


def _uncancellable(future: Future[T]) -> Future[T]:
    """Otherwise a waiter that gave up would make setting its result an error."""
    future.set_running_or_notify_cancel()
    return future
