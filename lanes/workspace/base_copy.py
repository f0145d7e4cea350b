"""The base as files on disk. No command can write to them, so the next job need only update them."""

import marshal
import os
import stat
from contextlib import suppress
from pathlib import Path

from trio.from_thread import check_cancelled

from lanes.files.contents import Contents
from lanes.files.disk import FILE_BYTES_MAX
from lanes.files.tree import Base, File
from lanes.workspace.files import Stamp, create, prune
from oplog import Entry, content_id


def update_base_copy(directory: Path, base: Base, user_root: Path, contents: Contents) -> dict[str, Stamp]:
    """Make `directory/tree` hold exactly `base`.

    A file that still equals the user's takes its time too, so that build tools judge the user's
    build products in a lane just as they would outside.
    """
    root, recorded = directory / "tree", _load(directory / "record")
    files = base.files

    def is_current(path: str, stamp: Stamp) -> bool:
        if path not in files or recorded.get(path) != (*files[path], *stamp):
            return False
        original = _status(f"{user_root}/{path}")
        return original is not None and original.st_mtime_ns == stamp.modified_ns

    stamps = prune(root, base.files_under, is_current)
    unchanged = len(stamps) == len(files)
    try:
        for holder in sorted({path.rpartition("/")[0] for path in files.keys() - stamps.keys()}):
            (root / holder).mkdir(parents=True, exist_ok=True)
        for path, entry in files.items():
            if path not in stamps:
                check_cancelled()
                stamps[path] = _write(f"{root}/{path}", entry, f"{user_root}/{path}", contents)
    finally:
        if not unchanged:
            record = {path: (*files[path], *stamp) for path, stamp in stamps.items()}
            (directory / "record").write_bytes(marshal.dumps(record))
    return stamps


def _write(place: str, entry: Entry, original: str, contents: Contents) -> Stamp:
    # Reading and hashing the user's file is also faster than inflating git's copy.
    status = _status(original)
    if status and (content := _content(original, status)) is not None and content_id(content) == entry.oid:
        create(place, File(entry.mode, content))
        os.utime(place, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
    else:
        create(place, contents.file(entry))
    return Stamp.of(os.lstat(place))


def _status(place: str) -> os.stat_result | None:
    try:
        return os.lstat(place)
    except OSError:
        return None


def _content(place: str, status: os.stat_result) -> bytes | None:
    with suppress(OSError):
        if stat.S_ISLNK(status.st_mode):
            return os.fsencode(os.readlink(place))
        if stat.S_ISREG(status.st_mode) and status.st_size <= FILE_BYTES_MAX:
            with open(place, "rb", buffering=0) as stream:
                return stream.read()
    return None


def _load(record: Path) -> dict[str, tuple[object, ...]]:
    """A record that is torn or out of date does no harm: a file counts only if its stamp matches."""
    try:
        return dict(marshal.loads(record.read_bytes()))
    except (OSError, EOFError, ValueError, TypeError):
        return {}
