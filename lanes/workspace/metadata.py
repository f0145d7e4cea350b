"""Keeping a stray `chmod` or `touch` from the user's files. Landlock governs neither modes nor times."""

import errno
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from lanes.workspace.interception import Call, Interceptor
from lanes.workspace.reach import Reach

_AT_SYMLINK_NOFOLLOW = 0x100
_OWN_DESCRIPTOR = re.compile(r"^(?:/proc/self|/proc/thread-self|/dev)(?=/fd/)")


class _Subject(NamedTuple):
    """Which arguments name the file."""

    descriptor_at: int | None = None
    text_at: int | None = None
    flags_at: int | None = None
    follows_links: bool = True


_SUBJECTS = {
    **dict.fromkeys(("chmod", "chown", "utime", "utimes", "setxattr", "removexattr"), _Subject(text_at=0)),
    **dict.fromkeys(("lchown", "lsetxattr", "lremovexattr"), _Subject(text_at=0, follows_links=False)),
    **dict.fromkeys(("fchmod", "fchown", "fsetxattr", "fremovexattr"), _Subject(descriptor_at=0)),
    **dict.fromkeys(("fchmodat", "futimesat"), _Subject(0, 1)),
    **dict.fromkeys(("fchmodat2", "utimensat"), _Subject(0, 1, flags_at=3)),
    "fchownat": _Subject(0, 1, flags_at=4),
}


def metadata_guard(reach: Reach, lane: Collection[Path]) -> Interceptor:
    own = tuple(f"{place}/" for place in (*lane, "/dev"))

    def decide(call: Call) -> int | None:
        place = _subject(call)
        is_ours = f"{place}/".startswith(own) or reach.access(Path(place)) == "write"
        # What has no name, such as a pipe or a file in memory, is nobody else's.
        return None if is_ours or not os.path.lexists(place) else errno.EACCES

    return Interceptor(_SUBJECTS, decide)


def _subject(call: Call) -> str:
    subject = _SUBJECTS[call.name]
    path = _OWN_DESCRIPTOR.sub(f"/proc/{call.pid}", call.path(subject.descriptor_at, subject.text_at))
    flags = 0 if subject.flags_at is None else call.arguments[subject.flags_at]
    if os.path.islink(path) and (flags & _AT_SYMLINK_NOFOLLOW or not subject.follows_links):
        return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    return os.path.realpath(path)
