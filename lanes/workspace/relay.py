"""Connecting a lane's private network to the allowed hosts, and to nothing else.

Each host has a door: a socket that listens inside that network, at the host's port, under the host's
name. Pi accepts on it from outside, and passes the bytes on.
"""

import ipaddress
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import trio

from lanes.workspace.reach import Host

CONNECTIONS_MAX = 128
_DOORWAY = Path(__file__).with_name("doorway.py")
_FIRST_STAND_IN = ipaddress.ip_address("127.77.0.1")


class Doors:
    def __init__(self, hosts: Iterable[Host]) -> None:
        hosts = list(hosts)
        names = dict.fromkeys(host.name for host in hosts if host.address is None)
        self._stand_ins = {name: str(_FIRST_STAND_IN + index) for index, name in enumerate(names)}
        self._hosts = {f"{host.address or self._stand_ins[host.name]}:{host.port}": host for host in hosts}

    def __bool__(self) -> bool:
        return bool(self._hosts)

    def hosts_file(self) -> str:
        names = {"localhost": "127.0.0.1", socket.gethostname(): "127.0.0.1", **self._stand_ins}
        return "".join(f"{address} {name}\n" for name, address in names.items())

    def argv(self, channel: socket.socket) -> list[str]:
        """To put before the program that is to run in the private network."""
        return [sys.executable, "-IS", str(_DOORWAY), str(channel.fileno()), ",".join(self._hosts)]

    async def serve(self, channel: socket.socket) -> None:
        connections = trio.Semaphore(CONNECTIONS_MAX)
        async with trio.open_nursery() as nursery:
            for host in self._hosts.values():
                await trio.lowlevel.wait_readable(channel)
                for descriptor in socket.recv_fds(channel, 1, 1)[1]:
                    door = socket.socket(fileno=descriptor)
                    door.set_inheritable(False)
                    nursery.start_soon(_admit, door, host, connections, nursery)


async def _admit(door: socket.socket, host: Host, connections: trio.Semaphore, nursery: trio.Nursery) -> None:
    async with trio.SocketListener(trio.socket.from_stdlib_socket(door)) as listener:
        while True:
            await connections.acquire()
            nursery.start_soon(_connect, await listener.accept(), host, connections)


async def _connect(inside: trio.SocketStream, host: Host, connections: trio.Semaphore) -> None:
    # If the host is down, the command sees its connection close.
    with suppress(OSError, UnicodeError):
        async with (
            inside,
            await trio.open_tcp_stream(host.name, host.port) as outside,
            trio.open_nursery() as both,
        ):
            both.start_soon(_pass_on, inside, outside, both.cancel_scope)
            both.start_soon(_pass_on, outside, inside, both.cancel_scope)
    connections.release()


async def _pass_on(source: trio.SocketStream, sink: trio.SocketStream, connection: trio.CancelScope) -> None:
    try:
        async for chunk in source:
            await sink.send_all(chunk)
        await sink.send_eof()
    except trio.BrokenResourceError:
        connection.cancel()
