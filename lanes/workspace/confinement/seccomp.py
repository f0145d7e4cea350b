"""This module assembles seccomp programs itself, because libseccomp's bindings need a compiler to install."""

import errno
import platform
import struct
import sys
from collections.abc import Iterable
from typing import NamedTuple

ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_OFFSET, _AUDIT_ID_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16
_X32_CALLS = 0x40000000
_ALL_BITS = 0xFFFFFFFF


class Architecture(NamedTuple):
    audit_id: int
    calls: dict[str, int]


# Each row gives a system call's number on x86-64 and on ARM64, which lacks the older calls.
_NUMBERS = {
    "add_key": (248, 217),
    "chmod": (90, None),
    "chown": (92, None),
    "connect": (42, 203),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "futimesat": (261, None),
    "io_uring_setup": (425, 425),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "lchown": (94, None),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "msgctl": (71, 187),
    "msgrcv": (70, 188),
    "msgsnd": (69, 189),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "pidfd_send_signal": (424, 424),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "request_key": (249, 218),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "seccomp": (317, 277),
    "semctl": (66, 191),
    "semop": (65, 193),
    "semtimedop": (220, 192),
    "sendto": (44, 206),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "tgkill": (234, 131),
    "tkill": (200, 130),
    "truncate": (76, 45),
    "utime": (132, None),
    "utimensat": (280, 88),
    "utimes": (235, None),
}
_ARCHITECTURES = {
    "x86_64": Architecture(0xC000003E, {call: number for call, (number, _) in _NUMBERS.items() if number}),
    "aarch64": Architecture(0xC00000B7, {call: number for call, (_, number) in _NUMBERS.items() if number}),
}
ARCHITECTURE = _ARCHITECTURES.get(platform.machine()) if sys.maxsize > 1 << 32 else None


class ArgumentTest(NamedTuple):
    """The test passes if the argument's lower 32 bits, masked with `mask`, equal `value`."""

    position: int
    value: int
    mask: int = _ALL_BITS


class SeccompRule(NamedTuple):
    call: str
    action: int
    when: tuple[ArgumentTest, ...] = ()


def allow(call: str, *when: ArgumentTest) -> SeccompRule:
    return SeccompRule(call, ALLOW, when)


def fail_with(code: int) -> int:
    return 0x00050000 | code


_KEYRING_CALLS = ("add_key", "request_key", "keyctl")
DENY_KEYRINGS = tuple(SeccompRule(call, fail_with(errno.ENOSYS)) for call in _KEYRING_CALLS)


def assemble(rules: Iterable[SeccompRule]) -> bytes:
    """Assemble a program in which the first matching rule decides, and an unmatched call is allowed.

    Calls that use another architecture's numbers all fail, because they would get past the rules.
    """
    assert ARCHITECTURE
    program = [
        (_LOAD, 0, 0, _AUDIT_ID_OFFSET),
        (_IF_EQUAL, 0, 2, ARCHITECTURE.audit_id),
        (_LOAD, 0, 0, _NUMBER_OFFSET),
        (_IF_AT_LEAST, 0, 1, _X32_CALLS),
        (_RETURN, 0, 0, fail_with(errno.ENOSYS)),
    ]
    for rule in (rule for rule in rules if rule.call in ARCHITECTURE.calls):
        tests = [(_NUMBER_OFFSET, ARCHITECTURE.calls[rule.call], _ALL_BITS)]
        tests += [(_ARGUMENTS_OFFSET + 8 * position, value, mask) for position, value, mask in rule.when]
        for done, (offset, value, mask) in enumerate(tests, start=1):
            to_next_rule = 3 * (len(tests) - done) + 1
            program += [(_LOAD, 0, 0, offset), (_AND, 0, 0, mask), (_IF_EQUAL, 0, to_next_rule, value)]
        program.append((_RETURN, 0, 0, rule.action))
    program.append((_RETURN, 0, 0, ALLOW))
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in program)
