"""This module reads the text that is no secret, because the user has committed it in an ordinary file."""

from collections.abc import Iterator
from contextlib import suppress

from lanes.files import Contents, SecretFiles, is_binary
from lanes.git.repository import Repository
from lanes.git.snapshot import list_commit, uncommitted
from oplog import Blobs, CorruptLog, Snapshot


def committed_texts(repository: Repository, blobs: Blobs, snapshot: Snapshot) -> Iterator[str]:
    """Yield the names, and then the text, of the snapshot's committed files that are not named like secrets."""
    committed, secrets = list_commit(repository, snapshot.head), SecretFiles()
    current = {**committed, **{change.path: change.after for change in uncommitted(blobs, snapshot)}}
    ordinary = {path: entry for path in committed if (entry := current[path]) and not secrets.hides(path)}
    yield "\n".join(ordinary)
    contents = Contents(repository.objects_dir, blobs)
    for path, entry in ordinary.items():
        # A partial clone may lack the content.
        with suppress(CorruptLog):
            content = contents.read(committed[path].oid)
            if entry != committed[path]:
                # The user may just have moved a password out of this file, or pasted one into it.
                content = b"\n".join(set(content.splitlines()) & set(contents.read(entry.oid).splitlines()))
            if not is_binary(content):
                yield content.decode(errors="replace")
