"""Steering a lane from another process. A request waits as a file in the session's directory until it is logged."""

from collections.abc import Awaitable, Callable
from pathlib import Path

import trio

from oplog import ops, writing_to

POLL_S = 0.05

Accept = Callable[[ops.Steered], Awaitable[None]]
"""This callback logs a request, and returns once the op is on disk."""


def post(directory: Path, request: ops.Steered) -> Path:
    """Leave a request for the session's writer, which deletes the returned file once it is logged."""
    path = directory / f"{request.request}.request"
    with writing_to(path):
        draft = path.with_suffix(".draft")
        draft.touch(0o600)
        draft.write_text(request.model_dump_json(), encoding="utf-8")
        return draft.rename(path)


async def take_requests(directory: Path, accept: Accept) -> None:
    for path in sorted(directory.glob("*.request")):
        await accept(ops.Steered.model_validate_json(path.read_bytes()))
        path.unlink()


async def listen(directory: Path, accept: Accept) -> None:
    while True:
        await take_requests(directory, accept)
        await trio.sleep(POLL_S)
