"""Confining the checkout back end on Linux: Landlock, and seccomp for what Landlock leaves open."""

import errno
import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from landlockpy import AccessFS, AccessNet, Ruleset, Scope

from lanes.workspace.reach import Access, Reach
from lanes.workspace.seccomp import ALLOW, NO_KEYRINGS, Argument, Rule, assemble, fail

# The versions of Landlock from which it governs each of these.
REFER_ABI, TRUNCATE_ABI, TCP_ABI, SIGNAL_ABI, UNIX_ABI = 2, 3, 4, 6, 9

_READ = AccessFS.READ_FILE | AccessFS.READ_DIR | AccessFS.EXECUTE
_OWN = ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK)
_RIGHTS: dict[Access, AccessFS] = {
    "read": _READ,
    "write": _OWN & ~AccessFS.RESOLVE_UNIX,
    "connect": AccessFS.RESOLVE_UNIX,
}
_DEVICE = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.IOCTL_DEV
_FOR_FILES = _DEVICE | AccessFS.EXECUTE | AccessFS.RESOLVE_UNIX
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")
_DNS_PORT = 53
_AF_NETLINK, _NETLINK_ROUTE, _TYPE_BITS = 16, 0, 0xF


@contextmanager
def ruleset(reach: Reach, lane: Iterable[Path]) -> Iterator[Ruleset]:
    """Rights that this kernel lacks are dropped here. `system_call_filter` or a listed gap covers each."""
    handled_net = AccessNet.NONE if reach.network else None
    with Ruleset(handled_net=handled_net, scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) as rules:
        grants = [
            *((place, _OWN) for place in lane),
            *((Path("/dev", name), _DEVICE) for name in _DEVICES),
            (Path("/dev/shm"), _RIGHTS["write"]),
            (Path("/proc"), _READ),
        ]
        closed = [place for place, access in reach.paths.items() if access == "none"]
        above_closed = {holder for place in closed for holder in place.parents}
        for place, access in reach.paths.items():
            if access != "none":
                grants += _around(place, _RIGHTS[access], {*closed}, above_closed)
        for place, rights in grants:
            with suppress(FileNotFoundError, PermissionError):
                rules.allow_path(place, rights if place.is_dir() else rights & _FOR_FILES)
        for host in reach.hosts:
            rules.allow_port(host.port, AccessNet.CONNECT_TCP | AccessNet.BIND_TCP * host.is_local)
        if _needs_names(reach):
            rules.allow_port(_DNS_PORT, AccessNet.CONNECT_TCP | AccessNet.CONNECT_SEND_UDP)
            rules.allow_port(0, AccessNet.BIND_UDP)
        yield rules


def system_call_filter(reach: Reach, abi: int) -> bytes:
    refuse, missing = fail(errno.EACCES), fail(errno.ENOSYS)
    # io_uring can open sockets without a system call.
    rules = [*NO_KEYRINGS, Rule("io_uring_setup", missing)]
    if abi < TRUNCATE_ABI:
        reads_and_truncates = (os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE)
        rules += [
            Rule("truncate", refuse),
            Rule("open", refuse, (Argument(1, *reads_and_truncates),)),
            Rule("openat", refuse, (Argument(2, *reads_and_truncates),)),
            Rule("openat2", missing),
        ]
    if abi >= UNIX_ABI or "connect" in reach.paths.values():
        rules += [Rule(call, ALLOW, (Argument(0, socket.AF_UNIX),)) for call in ("socket", "socketpair")]
    # One of a pair of datagram sockets can still send to any address.
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        rules.append(Rule("socketpair", ALLOW, (Argument(0, socket.AF_UNIX), Argument(1, kind, _TYPE_BITS))))
    rules.append(Rule("socket", ALLOW, (Argument(0, _AF_NETLINK), Argument(2, _NETLINK_ROUTE))))
    for family in (socket.AF_INET, socket.AF_INET6):
        rules += [Rule("socket", ALLOW, (Argument(0, family), *when)) for when in _internet_sockets(reach)]
    return assemble([*rules, Rule("socket", refuse), Rule("socketpair", refuse)])


def _internet_sockets(reach: Reach) -> Iterator[tuple[Argument, ...]]:
    if reach.network:
        yield ()
    # Only plain TCP and UDP: Landlock's port rules do not bind other protocols.
    for wanted, kind, protocol in (
        (bool(reach.hosts), socket.SOCK_STREAM, socket.IPPROTO_TCP),
        (_needs_names(reach), socket.SOCK_DGRAM, socket.IPPROTO_UDP),
    ):
        if wanted:
            yield from ((Argument(1, kind, _TYPE_BITS), Argument(2, number)) for number in (0, protocol))


def _needs_names(reach: Reach) -> bool:
    return any(host.address is None for host in reach.hosts)


def _around(
    place: Path, rights: AccessFS, closed: set[Path], above_closed: set[Path]
) -> Iterator[tuple[Path, AccessFS]]:
    """Landlock only ever adds rights. To leave a hole in a directory, grant what surrounds the hole."""
    if place not in above_closed:
        yield place, rights
        return
    yield place, AccessFS.READ_DIR
    with suppress(OSError):
        for entry in list(os.scandir(place)):
            # A rule on a link would be a rule on whatever it points to.
            if not entry.is_symlink() and Path(entry) not in closed:
                yield from _around(Path(entry), rights, closed, above_closed)
