"""Large payloads, stored once under their hash and shared by all of a repository's sessions."""

import os
import tempfile
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from oplog.disk import make_private_directory, sync_file, sync_path, writing_to
from oplog.errors import CorruptLog
from oplog.ids import content_id

# Concurrent syncs share the file system's journal commits.
WRITERS_MAX = 16


class Blobs:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def get(self, oid: str) -> bytes | None:
        path = self.directory / oid
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            return None
        if content_id(content) != oid:
            raise CorruptLog(f"The blob {path} is damaged.", hint="Restore it from a backup, or delete it.")
        return content

    def put(self, contents: Collection[bytes]) -> list[str]:
        """Blocks until all are durable, so that a crash cannot leave a record pointing at nothing."""
        if not contents:
            return []
        with writing_to(self.directory):
            make_private_directory(self.directory)
            with ThreadPoolExecutor(WRITERS_MAX) as writers:
                oids = list(writers.map(self._write, contents))
            sync_path(self.directory)
        return oids

    def _write(self, content: bytes) -> str:
        oid = content_id(content)
        if not (self.directory / oid).exists():
            descriptor, draft = tempfile.mkstemp(dir=self.directory, prefix="draft-")
            try:
                with open(descriptor, "wb") as file:
                    file.write(content)
                    file.flush()
                    sync_file(descriptor)
                os.replace(draft, self.directory / oid)
            finally:
                Path(draft).unlink(missing_ok=True)
        return oid
