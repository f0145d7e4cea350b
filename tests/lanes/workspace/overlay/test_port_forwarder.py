"""An allowed host appears as a listening socket inside a lane's private network."""

import socket
import subprocess
import sys

import pytest

from lanes.workspace.confinement.policy import AllowedHost
from lanes.workspace.overlay.port_forwarder import PortForwarder


def test_any_address_name_and_low_port_gets_a_listener(refusal):
    """No connection is forwarded here, so no byte leaves the network that this test creates."""
    if reason := refusal("overlay"):
        pytest.skip(reason)
    forwarder = PortForwarder(
        [
            AllowedHost("db.test", 443),
            AllowedHost("db.test", 80),
            AllowedHost("192.0.2.1", 443),
            AllowedHost("192.0.2.2", 443),
        ]
    )
    local_address = dict(reversed(line.split()) for line in forwarder.hosts_file().splitlines())["db.test"]
    addresses = [(local_address, 443), (local_address, 80), ("192.0.2.1", 443), ("192.0.2.2", 443)]
    program = f"""if True:
        import socket
        for address in {addresses}:
            socket.create_connection(address).sendall(repr(address).encode())"""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        argv = [*forwarder.argv(theirs), sys.executable, "-ISc", program]
        subprocess.run(argv, pass_fds=[theirs.fileno()], check=True)
        for address in addresses:
            with (
                socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0]) as listener,
                listener.accept()[0] as connection,
            ):
                assert connection.recv(100) == repr(address).encode()
