"""Large payloads, stored once under their hash and shared by all of a repository's sessions."""

import os
from collections.abc import Callable, Collection
from pathlib import Path
from threading import get_ident

from oplog.disk import make_private_directory, sync_files, sync_path, writing_to
from oplog.errors import CorruptLog
from oplog.ids import content_id


class Blobs:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.sync_files: Callable[[Collection[Path]], None] = sync_files
        """A simulated disk replaces this, to learn what would survive a power cut."""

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
        """Block until every blob is durable, so that a crash cannot leave an op pointing at nothing."""
        oids = [content_id(content) for content in contents]
        new = {
            oid: content
            for oid, content in zip(oids, contents, strict=True)
            if not (self.directory / oid).exists()
        }
        # A blob gets its name only once it is durable, so an existing blob need not be written again.
        drafts = {oid: self.directory / f"draft-{os.getpid()}-{get_ident()}-{oid}" for oid in new}
        try:
            with writing_to(self.directory):
                for oid, draft in drafts.items():
                    make_private_directory(self.directory)
                    draft.touch(0o600)
                    draft.write_bytes(new[oid])
                self.sync_files(drafts.values())
                for oid, draft in drafts.items():
                    draft.replace(self.directory / oid)
                if oids:
                    sync_path(self.directory)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
        return oids
