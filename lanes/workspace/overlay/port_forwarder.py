"""Port forwarding connects a lane's private network to the allowed hosts, and to nothing else.

For each host, a socket listens inside that network under the host's name and port. Pi accepts its
connections from outside the network, and copies the bytes to and from the real host.
"""

import ipaddress
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import trio

from lanes.workspace.confinement.policy import AllowedHost

CONNECTIONS_MAX = 128
_NETWORK_SCRIPT = Path(__file__).with_name("private_network.py")
_FIRST_LOCAL_ADDRESS = ipaddress.ip_address("127.77.0.1")


class PortForwarder:
    def __init__(self, hosts: Iterable[AllowedHost]) -> None:
        hosts = list(hosts)
        names = dict.fromkeys(host.name for host in hosts if host.address is None)
        self._addresses = {name: str(_FIRST_LOCAL_ADDRESS + index) for index, name in enumerate(names)}
        self._hosts = {f"{host.address or self._addresses[host.name]}:{host.port}": host for host in hosts}

    def __bool__(self) -> bool:
        return bool(self._hosts)

    def hosts_file(self) -> str:
        names = {"localhost": "127.0.0.1", socket.gethostname(): "127.0.0.1", **self._addresses}
        return "".join(f"{address} {name}\n" for name, address in names.items())

    def argv(self, channel: socket.socket) -> list[str]:
        """Return the prefix for a command line that is to run in the private network."""
        return [sys.executable, "-IS", str(_NETWORK_SCRIPT), str(channel.fileno()), ",".join(self._hosts)]

    async def serve(self, channel: socket.socket) -> None:
        limit = trio.Semaphore(CONNECTIONS_MAX)
        async with trio.open_nursery() as nursery:
            for host in self._hosts.values():
                await trio.lowlevel.wait_readable(channel)
                for descriptor in socket.recv_fds(channel, 1, 1)[1]:
                    listening = socket.socket(fileno=descriptor)
                    listening.set_inheritable(False)
                    nursery.start_soon(_accept, listening, host, limit, nursery)


async def _accept(
    listening: socket.socket, host: AllowedHost, limit: trio.Semaphore, nursery: trio.Nursery
) -> None:
    async with trio.SocketListener(trio.socket.from_stdlib_socket(listening)) as listener:
        while True:
            await limit.acquire()
            nursery.start_soon(_connect, await listener.accept(), host, limit)


async def _connect(inside: trio.SocketStream, host: AllowedHost, limit: trio.Semaphore) -> None:
    # If the host is down, the command sees its connection close.
    with suppress(OSError, UnicodeError):
        async with inside, await trio.open_tcp_stream(*host) as outside, trio.open_nursery() as both:
            both.start_soon(_relay, inside, outside, both.cancel_scope)
            both.start_soon(_relay, outside, inside, both.cancel_scope)
    limit.release()


async def _relay(source: trio.SocketStream, sink: trio.SocketStream, connection: trio.CancelScope) -> None:
    try:
        async for chunk in source:
            await sink.send_all(chunk)
        await sink.send_eof()
    except trio.BrokenResourceError:
        connection.cancel()
