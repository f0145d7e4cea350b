"""The base tree is copied to disk once. Commands cannot change the copy, so later jobs only update it."""

import marshal
import os
import stat
from contextlib import suppress
from pathlib import Path

from trio.from_thread import check_cancelled

from lanes.files import FILE_BYTES_MAX, Base, Contents, File
from lanes.workspace.disk.files import FileStamp, create, prune
from oplog import Entry, content_id


def update_tree_copy(
    directory: Path, base: Base, user_root: Path, contents: Contents
) -> dict[str, FileStamp]:
    """Make `directory/tree` hold exactly `base`.

    A file that still equals the user's file gets the same modification time. Build tools then find the
    user's build products just as fresh or stale in a lane as outside it.
    """
    root, recorded = directory / "tree", _load_record(directory / "record")
    files = base.files

    def is_current(path: str, stamp: FileStamp) -> bool:
        if path not in files or recorded.get(path) != (*files[path], *stamp):
            return False
        original = _lstat(f"{user_root}/{path}")
        return original is not None and original.st_mtime_ns == stamp.modified_ns

    stamps = prune(root, base.files_under, is_current)
    unchanged = len(stamps) == len(files)
    try:
        for parent in sorted({path.rpartition("/")[0] for path in files.keys() - stamps.keys()}):
            (root / parent).mkdir(parents=True, exist_ok=True)
        for path, entry in files.items():
            if path not in stamps:
                check_cancelled()
                stamps[path] = _write(f"{root}/{path}", entry, f"{user_root}/{path}", contents)
    finally:
        if not unchanged:
            record = {path: (*files[path], *stamp) for path, stamp in stamps.items()}
            (directory / "record").write_bytes(marshal.dumps(record))
    return stamps


def _write(target: str, entry: Entry, original: str, contents: Contents) -> FileStamp:
    # Reading and hashing the user's file is also faster than decompressing git's copy.
    status = _lstat(original)
    if status and (content := _read(original, status)) is not None and content_id(content) == entry.oid:
        create(target, File(entry.mode, content))
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
    else:
        create(target, contents.file(entry))
    return FileStamp.of(os.lstat(target))


def _lstat(target: str) -> os.stat_result | None:
    try:
        return os.lstat(target)
    except OSError:
        return None


def _read(target: str, status: os.stat_result) -> bytes | None:
    with suppress(OSError):
        if stat.S_ISLNK(status.st_mode):
            return os.fsencode(os.readlink(target))
        if stat.S_ISREG(status.st_mode) and status.st_size <= FILE_BYTES_MAX:
            with open(target, "rb", buffering=0) as stream:
                return stream.read()
    return None


def _load_record(record: Path) -> dict[str, tuple[object, ...]]:
    """Load the stamps of the last update. A damaged or stale record is harmless: each stamp is checked."""
    try:
        return dict(marshal.loads(record.read_bytes()))
    except (OSError, EOFError, ValueError, TypeError):
        return {}
