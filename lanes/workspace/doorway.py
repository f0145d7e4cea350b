"""A program that makes a private network with a few listening sockets in it, and then becomes another.

    python -IS doorway.py CHANNEL ADDRESS:PORT[,ADDRESS:PORT...] PROGRAM [ARGUMENT...]

It sends the sockets through the Unix socket CHANNEL, in order. Bubblewrap could make the network, but
leaves nobody in it with the right to take an address or a port below 1024.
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
    for name, text in {
        "setgroups": "deny",
        "uid_map": f"{user} {user} 1",
        "gid_map": f"{group} {group} 1",
    }.items():
        with open(f"/proc/self/{name}", "w") as setting:
            setting.write(text)
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def take_address(listener: socket.socket, address: str, label: bytes) -> None:
    packed = socket.inet_pton(listener.family, address)
    if listener.family == socket.AF_INET6:
        fcntl.ioctl(listener, SIOCSIFADDR, struct.pack("16sIi", packed, 128, socket.if_nametoindex("lo")))
    else:
        for request, value in ((SIOCSIFADDR, packed), (SIOCSIFNETMASK, b"\xff" * 4)):
            fcntl.ioctl(listener, request, struct.pack("16sH2x4s16x", label, socket.AF_INET, value))


def main(channel: str, doors: str, *argv: str) -> None:
    enter_private_network()
    taken = {"::1"}
    with socket.socket(fileno=int(channel)) as to_pi:
        for address, _, port in (door.rpartition(":") for door in doors.split(",")):
            with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as listener:
                if address not in taken and not address.startswith("127."):
                    take_address(listener, address, b"lo:%d" % len(taken))
                    taken.add(address)
                # A new IPv6 address counts as tentative for a moment.
                listener.setsockopt(socket.IPPROTO_IP, IP_FREEBIND, 1)
                listener.bind((address, int(port)))
                listener.listen()
                socket.send_fds(to_pi, [b"\0"], [listener.fileno()])
    os.execv(argv[0], argv)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        print(
            f"pi: cannot open the way to the allowed hosts ({error}). Try --backend checkout.",
            file=sys.stderr,
        )
        sys.exit(126)
