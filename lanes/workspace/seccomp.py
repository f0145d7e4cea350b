"""Seccomp programs, from a table of rules. The bindings to libseccomp need a compiler to install."""

import errno
import platform
import struct
import sys
from collections.abc import Iterable
from typing import NamedTuple

ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_X32_CALLS = 0x40000000
_WHOLE = 0xFFFFFFFF


class Architecture(NamedTuple):
    audit_id: int
    calls: dict[str, int]


_EVERYWHERE = {"io_uring_setup": 425, "openat2": 437}
_X86_64 = {
    "open": 2,
    "socket": 41,
    "socketpair": 53,
    "truncate": 76,
    "rename": 82,
    "add_key": 248,
    "request_key": 249,
    "keyctl": 250,
    "openat": 257,
    "renameat": 264,
    "renameat2": 316,
    "seccomp": 317,
}
_AARCH64 = {
    "renameat": 38,
    "truncate": 45,
    "openat": 56,
    "socket": 198,
    "socketpair": 199,
    "add_key": 217,
    "request_key": 218,
    "keyctl": 219,
    "renameat2": 276,
    "seccomp": 277,
}
_ARCHITECTURES = {
    "x86_64": Architecture(0xC000003E, _X86_64 | _EVERYWHERE),
    "aarch64": Architecture(0xC00000B7, _AARCH64 | _EVERYWHERE),
}
NATIVE = _ARCHITECTURES.get(platform.machine()) if sys.maxsize > 1 << 32 else None


class Argument(NamedTuple):
    """Holds if the bits in `mask` of this argument's lower half equal `value`."""

    position: int
    value: int
    mask: int = _WHOLE


class Rule(NamedTuple):
    call: str
    action: int
    when: tuple[Argument, ...] = ()


def fail(code: int) -> int:
    return 0x00050000 | code


NO_KEYRINGS = tuple(Rule(call, fail(errno.ENOSYS)) for call in ("add_key", "request_key", "keyctl"))


def assemble(rules: Iterable[Rule]) -> bytes:
    """The first rule that matches decides, and a call that none matches is allowed.

    Calls by another architecture's numbers all fail, as they would get past the rules.
    """
    assert NATIVE
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_IF_EQUAL, 0, 2, NATIVE.audit_id),
        (_LOAD, 0, 0, _NUMBER_AT),
        (_IF_AT_LEAST, 0, 1, _X32_CALLS),
        (_RETURN, 0, 0, fail(errno.ENOSYS)),
    ]
    for rule in (rule for rule in rules if rule.call in NATIVE.calls):
        tests = [(_NUMBER_AT, NATIVE.calls[rule.call], _WHOLE)]
        tests += [(_ARGUMENTS_AT + 8 * position, value, mask) for position, value, mask in rule.when]
        for done, (offset, value, mask) in enumerate(tests, start=1):
            to_next_rule = 3 * (len(tests) - done) + 1
            program += [(_LOAD, 0, 0, offset), (_AND, 0, 0, mask), (_IF_EQUAL, 0, to_next_rule, value)]
        program.append((_RETURN, 0, 0, rule.action))
    program.append((_RETURN, 0, 0, ALLOW))
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in program)
