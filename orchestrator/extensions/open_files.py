"""What extensions wrote to their open files must reach the disk.

An extension's globals are a reference cycle. The garbage collector may close a file in a cycle before it flushes the
file's buffer, which loses the buffer in silence. So the files are flushed before the globals are let go.
"""

import atexit
import gc
import io
from contextlib import suppress

_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_latest: list[object] = []


def keep_until_flushed(extensions: object) -> None:
    """Hold on to the extensions until the next ones replace them or the process exits. Call it before they run."""
    if _latest:
        _flush_all()
    else:
        # Handlers run in reverse order, so this one follows the extensions' own.
        atexit.register(_flush_all)
    _latest[:] = [extensions]


def extensions_have_run() -> bool:
    return bool(_latest)


def _flush_all() -> None:
    for each in gc.get_objects():
        if type(each) in _BUFFERED:
            with suppress(OSError, ValueError):
                if each.writable():
                    each.flush()
