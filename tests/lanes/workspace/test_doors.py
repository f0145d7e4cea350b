"""How an allowed host appears inside a lane's private network."""

import socket
import subprocess
import sys

import pytest

from lanes.workspace.reach import Host
from lanes.workspace.relay import Doors


def test_any_address_name_and_low_port_gets_a_door(refusal):
    """Nothing serves the doors here, so no byte leaves the network that this test creates."""
    if reason := refusal("overlay"):
        pytest.skip(reason)
    doors = Doors([Host("db.test", 443), Host("db.test", 80), Host("192.0.2.1", 443), Host("192.0.2.2", 443)])
    stand_in = dict(reversed(line.split()) for line in doors.hosts_file().splitlines())["db.test"]
    addresses = [(stand_in, 443), (stand_in, 80), ("192.0.2.1", 443), ("192.0.2.2", 443)]
    program = f"""if True:
        import socket
        for address in {addresses}:
            socket.create_connection(address).sendall(repr(address).encode())"""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        argv = [*doors.argv(theirs), sys.executable, "-ISc", program]
        subprocess.run(argv, pass_fds=[theirs.fileno()], check=True)
        for address in addresses:
            with socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0]) as door, door.accept()[0] as guest:
                assert guest.recv(100) == repr(address).encode()
