"""Landlock confines the checkout back end on Linux, and seccomp covers what Landlock leaves open."""

import errno
import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from landlockpy import AccessFS, AccessNet, LandlockError, Ruleset, Scope, abi_version

from lanes.workspace.confinement import seccomp
from lanes.workspace.confinement.policy import Access, AccessPolicy
from lanes.workspace.confinement.seccomp import ARCHITECTURE, ArgumentTest, SeccompRule, allow, fail_with

# Landlock controls each of these features from the given ABI version on.
REFER_ABI, TRUNCATE_ABI, TCP_ABI, SIGNAL_ABI, UNIX_ABI = 2, 3, 4, 6, 9

_READ = AccessFS.READ_FILE | AccessFS.READ_DIR | AccessFS.EXECUTE
_LANE_RIGHTS = ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK)
_RIGHTS: dict[Access, AccessFS] = {
    "read": _READ,
    "write": _LANE_RIGHTS & ~AccessFS.RESOLVE_UNIX,
    "connect": AccessFS.RESOLVE_UNIX,
}
_DEVICE = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.IOCTL_DEV
_FILE_RIGHTS = _DEVICE | AccessFS.EXECUTE | AccessFS.RESOLVE_UNIX
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx")
KERNEL_RIGHTS = {Path("/dev/pts"): _DEVICE, Path("/dev/shm"): _RIGHTS["write"], Path("/proc"): _READ}
_DNS_PORT = 53
_AF_NETLINK, _NETLINK_ROUTE, _TYPE_BITS = 16, 0, 0xF


def supported_abi() -> int:
    """Return the kernel's Landlock ABI version, or 0 if Landlock cannot be used."""
    try:
        return abi_version() if ARCHITECTURE else 0
    except LandlockError:
        return 0


@contextmanager
def ruleset(policy: AccessPolicy, lane_paths: Iterable[Path]) -> Iterator[Ruleset]:
    """Build the ruleset. Seccomp covers each right that this kernel lacks, or `pi doctor` lists it as a gap."""
    handled_net = AccessNet.NONE if policy.network else None
    with Ruleset(handled_net=handled_net, scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) as rules:
        grants = [
            *((path, _LANE_RIGHTS) for path in lane_paths),
            *((Path("/dev", name), _DEVICE) for name in _DEVICES),
        ]
        denied = {path for path, access in policy.paths.items() if access == "none"}
        above_denied = {parent for path in denied for parent in path.parents}
        for path, rights in KERNEL_RIGHTS.items():
            # The repository or the cache may be in /dev/shm.
            grants += _grants_except(path, rights, denied, above_denied)
        for path, access in policy.paths.items():
            if access != "none":
                grants += _grants_except(path, _RIGHTS[access], denied, above_denied)
        for path, rights in grants:
            with suppress(FileNotFoundError, PermissionError):
                rules.allow_path(path, rights if path.is_dir() else rights & _FILE_RIGHTS)
        for host in policy.hosts:
            bind = AccessNet.BIND_TCP if host.is_local else AccessNet.NONE
            rules.allow_port(host.port, AccessNet.CONNECT_TCP | bind)
        if _needs_dns(policy):
            rules.allow_port(_DNS_PORT, AccessNet.CONNECT_TCP | AccessNet.CONNECT_SEND_UDP)
            rules.allow_port(0, AccessNet.BIND_UDP)
        yield rules


def system_call_filter(policy: AccessPolicy, abi: int) -> bytes:
    refuse, missing = fail_with(errno.EACCES), fail_with(errno.ENOSYS)
    # Commands get no io_uring, because it can open sockets without a system call.
    rules = [*seccomp.DENY_KEYRINGS, SeccompRule("io_uring_setup", missing)]
    if abi < TRUNCATE_ABI:
        reads_and_truncates = (os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE)
        rules += [
            SeccompRule("truncate", refuse),
            SeccompRule("open", refuse, (ArgumentTest(1, *reads_and_truncates),)),
            SeccompRule("openat", refuse, (ArgumentTest(2, *reads_and_truncates),)),
            SeccompRule("openat2", missing),
        ]
    is_unix = ArgumentTest(0, socket.AF_UNIX)
    if abi >= UNIX_ABI or "connect" in policy.paths.values():
        rules += [allow("socket", is_unix), allow("socketpair", is_unix)]
    # Datagram pairs are not listed here, because such a socket can still send to any address.
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        rules.append(allow("socketpair", is_unix, ArgumentTest(1, kind, _TYPE_BITS)))
    rules.append(allow("socket", ArgumentTest(0, _AF_NETLINK), ArgumentTest(2, _NETLINK_ROUTE)))
    for family in (socket.AF_INET, socket.AF_INET6):
        rules += [allow("socket", ArgumentTest(0, family), *tests) for tests in _internet_sockets(policy)]
    return seccomp.assemble([*rules, SeccompRule("socket", refuse), SeccompRule("socketpair", refuse)])


def _internet_sockets(policy: AccessPolicy) -> Iterator[tuple[ArgumentTest, ...]]:
    if policy.network:
        yield ()
    # Only plain TCP and UDP are allowed, because Landlock's port rules do not apply to other protocols.
    for wanted, kind, protocol in (
        (bool(policy.hosts), socket.SOCK_STREAM, socket.IPPROTO_TCP),
        (_needs_dns(policy), socket.SOCK_DGRAM, socket.IPPROTO_UDP),
    ):
        if wanted:
            for number in (0, protocol):
                yield ArgumentTest(1, kind, _TYPE_BITS), ArgumentTest(2, number)


def _needs_dns(policy: AccessPolicy) -> bool:
    return any(host.address is None for host in policy.hosts)


def _grants_except(
    path: Path, rights: AccessFS, denied: set[Path], above_denied: set[Path]
) -> Iterator[tuple[Path, AccessFS]]:
    """Landlock can only add rights. To deny one path in a directory, grant each of the other entries."""
    if path not in above_denied:
        yield path, rights
        return
    yield path, AccessFS.READ_DIR
    with suppress(OSError):
        for entry in list(os.scandir(path)):
            # A rule on a symlink would apply to whatever the symlink points to.
            if not entry.is_symlink() and Path(entry) not in denied:
                yield from _grants_except(Path(entry), rights, denied, above_denied)
