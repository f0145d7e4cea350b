"""This script creates a private network with a few listening sockets, and then execs PROGRAM in it.

    python -IS private_network.py CHANNEL ADDRESS:PORT[,ADDRESS:PORT...] PROGRAM [ARGUMENT...]

The script sends the sockets, in order, through the Unix socket CHANNEL. Bubblewrap could create the
network, but leaves no process in it with the right to add an address or to bind a port below 1024.
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, SIOCSIFADDR, SIOCSIFNETMASK, IFF_UP = 0x8914, 0x8916, 0x891C, 1
IP_FREEBIND = 15


def enter_private_network() -> None:
    user, group = os.getuid(), os.getgid()
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWUSER | CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    settings = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in settings.items():
        with open(f"/proc/self/{name}", "w") as setting:
            setting.write(text)
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def add_address(listener: socket.socket, address: str, label: bytes) -> None:
    packed = socket.inet_pton(listener.family, address)
    if listener.family == socket.AF_INET6:
        fcntl.ioctl(listener, SIOCSIFADDR, struct.pack("16sIi", packed, 128, socket.if_nametoindex("lo")))
    else:
        for request, value in ((SIOCSIFADDR, packed), (SIOCSIFNETMASK, b"\xff" * 4)):
            fcntl.ioctl(listener, request, struct.pack("16sH2x4s16x", label, socket.AF_INET, value))


def main(channel: str, addresses: str, *argv: str) -> None:
    enter_private_network()
    added = {"::1"}
    with socket.socket(fileno=int(channel)) as pi_socket:
        for address, _, port in (entry.rpartition(":") for entry in addresses.split(",")):
            with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as listener:
                if address not in added and not address.startswith("127."):
                    add_address(listener, address, b"lo:%d" % len(added))
                    added.add(address)
                # A new IPv6 address is tentative for a moment, and binding it then needs IP_FREEBIND.
                listener.setsockopt(socket.IPPROTO_IP, IP_FREEBIND, 1)
                listener.bind((address, int(port)))
                listener.listen()
                socket.send_fds(pi_socket, [b"\0"], [listener.fileno()])
    os.execv(argv[0], argv)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        message = f"pi: cannot forward ports to the allowed hosts ({error}). Try --backend checkout."
        print(message, file=sys.stderr)
        sys.exit(126)
