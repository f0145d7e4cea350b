"""Stopping a whole job so that `pi replay` can continue it."""

from dataclasses import dataclass
from typing import NoReturn

import trio


@dataclass(frozen=True)
class Pause:
    reason: str
    remedy: str = ""
    """With these command-line options, a replay can go on."""
    misconfigured: bool = False


class Pauser:
    """The job runs inside `scope`, and any of its tasks can pause it by cancelling that."""

    def __init__(self) -> None:
        self.scope = trio.CancelScope()
        self.requested: Pause | None = None

    async def pause(self, pause: Pause) -> NoReturn:
        self.requested = self.requested or pause
        self.scope.cancel()
        await trio.sleep_forever()
