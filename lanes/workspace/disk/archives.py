"""This module lists the names in an archive that a command made."""

import lzma
import tarfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from trio.from_thread import check_cancelled

_UNPACKED_BYTES_MAX = 1 << 30


def member_names(path: Path) -> list[str]:
    """List a zip or tar file as far as it can be read. Any other file has no members."""
    names: list[str] = []
    if path.is_symlink():
        return names
    with suppress(
        OSError, EOFError, ValueError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError
    ):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as zipped:
                return zipped.namelist()
        # As a stream, the compression is recognised by its first bytes. Trying each kind in turn can be slow.
        with tarfile.open(path, "r|*") as archive:
            for member in archive:
                check_cancelled()
                names.append(member.name)
                if member.offset_data + member.size > _UNPACKED_BYTES_MAX:
                    break
    return names
