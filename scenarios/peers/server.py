"""The model's loopback server, in a process of its own.

It shares the cores with what is being timed, so it is a bare asyncio protocol and not an HTTP framework.
"""

import asyncio
import multiprocessing
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from .completions import respond
from .script import Script

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n%b"


@dataclass
class Tally:
    requests: int = 0
    cpu_s: float = 0


@dataclass(frozen=True)
class Server:
    url: str
    control: Connection

    def stop(self) -> Tally:
        self.control.send(None)
        return self.control.recv()


@contextmanager
def serving(script: Script) -> Iterator[Server]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=_main, args=(script, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        yield Server(f"http://127.0.0.1:{ours.recv()}/v1", ours)
    finally:
        process.kill()
        process.join()
        ours.close()


def _main(script: Script, control: Connection) -> None:
    loop, tally = asyncio.new_event_loop(), Tally()
    listening = loop.create_server(lambda: _Client(script, tally), "127.0.0.1", 0, backlog=4096)
    control.send(loop.run_until_complete(listening).sockets[0].getsockname()[1])
    loop.add_reader(control, loop.stop)
    started = time.process_time()
    loop.run_forever()
    tally.cpu_s = time.process_time() - started
    control.send(tally)


class _Client(asyncio.Protocol):
    def __init__(self, script: Script, tally: Tally) -> None:
        self._script, self._tally, self._received = script, tally, bytearray()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        if (request := self._take_request()) is None:
            return
        self._tally.requests += 1
        kind, body = respond(self._script, request)
        response = _RESPONSE % (kind, len(body), body)
        if delay_s := self._script.work.delay_s:
            asyncio.get_running_loop().call_later(delay_s, self._transport.write, response)
        else:
            self._transport.write(response)

    def _take_request(self) -> bytes | None:
        """The body, once all of it has come."""
        if (head := self._received.find(b"\r\n\r\n")) < 0:
            return None
        if not (length := _LENGTH.search(self._received, 0, head)):
            raise ValueError(f"Not a request for a completion: {bytes(self._received[:80])!r}")
        start = head + 4
        if len(self._received) < (end := start + int(length[1])):
            return None
        body = bytes(self._received[start:end])
        del self._received[:end]
        return body
