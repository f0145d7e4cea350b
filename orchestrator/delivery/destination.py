"""Where a job's result can go."""

from typing import Protocol

from oplog import PiError


class ApplyRefused(PiError):
    """The user's files are in the way of a change. None of them was touched."""


class Destination(Protocol):
    async def deliver(self) -> None:
        """Deliver all of the latest job's merged work, or raise `ApplyRefused` and deliver none of it."""
