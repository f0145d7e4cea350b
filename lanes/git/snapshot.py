"""The working tree as it stands, taken without touching the index, the stash or any branch.

A snapshot holds the bytes that are on disk, not the bytes that git would commit. Line-ending
attributes, LFS and other filters therefore never come between the user's files and a lane.
"""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache

from pydantic import TypeAdapter

from lanes.files.disk import TooLarge, read_file
from lanes.files.secrets import SecretFiles
from lanes.files.tree import Base, Listing
from lanes.git.repository import Repository
from oplog import Blobs, Change, CorruptLog, Entry, Mode, Snapshot, content_id

MODES: dict[str, Mode] = {"100644": "file", "100664": "file", "100755": "exec", "120000": "link"}
_BATCH_BYTES = 64 << 20


@dataclass(frozen=True)
class Scan:
    """What a look at the working tree found."""

    head: str | None
    base: Base
    changes: list[Change]
    """From the commit to the files."""
    without: tuple[str, ...]
    hidden: list[str]
    """Secret files."""
    unreadable: list[str]
    """Files left out because they are too large or may not be read."""

    def pin(self, repository: Repository, blobs: Blobs) -> Snapshot:
        """Make the scan last: a ref shields the commit from `git gc`, and a blob lists the rest."""
        if self.head:
            repository.git("update-ref", f"{repository.pins}/{self.head}", self.head)
        manifest = [_manifest().dump_json(self.changes, exclude_defaults=True)] if self.changes else []
        oid = blobs.put(manifest)[0] if manifest else None
        return Snapshot(id=self.base.id, head=self.head, manifest=oid, without=self.without)


def scan(
    repository: Repository, secrets: SecretFiles, *, without: Collection[str] = (), into: Blobs | None
) -> Scan:
    """Look at the working tree. Content that is not committed goes `into` the blobs, if they are given."""
    head = repository.head()
    committed = list_commit(repository, head)
    files, unreadable, batch, batch_bytes = dict(committed), [], list[bytes](), 0
    suspects = _suspects(repository, head, committed)
    left_out = {path for path in {*files, *suspects} if secrets.hides(path, committed=path in committed)}
    for path in left_out.union(without):
        files.pop(path, None)
    trust_modes = repository.git("config", "--bool", "core.fileMode", check=False) != b"false\n"
    for path in sorted(suspects.difference(left_out, without)):
        old = files.pop(path, None)
        try:
            file = read_file(repository.root, path)
        except (TooLarge, PermissionError):
            unreadable.append(path)
            continue
        if file is None:
            continue
        keeps_mode = old and not trust_modes and "link" not in (old.mode, file.mode)
        files[path] = new = Entry(old.mode if old and keeps_mode else file.mode, content_id(file.content))
        if into and not (old and old.oid == new.oid):
            batch.append(file.content)
            if (batch_bytes := batch_bytes + len(file.content)) > _BATCH_BYTES:
                into.put(batch)
                batch, batch_bytes = [], 0
    if into:
        into.put(batch)
    versions = (
        (path, committed.get(path), files.get(path)) for path in sorted({*suspects, *left_out, *without})
    )
    changes = [Change(path=path, before=old, after=new) for path, old, new in versions if old != new]
    return Scan(head, Base(lambda: files), changes, tuple(sorted(without)), sorted(left_out), unreadable)


def load_base(repository: Repository, blobs: Blobs, snapshot: Snapshot) -> Base:
    def load() -> Listing:
        files = list_commit(repository, snapshot.head)
        for change in uncommitted(blobs, snapshot):
            if change.after:
                files[change.path] = change.after
            else:
                del files[change.path]
        return files

    return Base(load)


def uncommitted(blobs: Blobs, snapshot: Snapshot) -> list[Change]:
    """How the snapshot differs from its commit."""
    if snapshot.manifest is None:
        return []
    if (manifest := blobs.get(snapshot.manifest)) is None:
        raise CorruptLog(f"The blob {snapshot.manifest}, which lists the uncommitted files, is missing.")
    return _manifest().validate_json(manifest)


def list_commit(repository: Repository, commit: str | None) -> Listing:
    """Submodules are not among a commit's files."""
    files = {}
    for record in repository.records("ls-tree", "-r", "-z", commit) if commit else ():
        details, _, path = record.partition("\t")
        mode, _, oid = details.split()
        if mode in MODES:
            files[path] = Entry(MODES[mode], oid)
    return files


def _suspects(repository: Repository, head: str | None, committed: Listing) -> set[str]:
    """Every path whose bytes on disk may not be those of the commit."""
    filters = _filters(repository)
    # Git compares recently written files through their filter, which may be missing or slow.
    settings = ("clean=", "process=", "required=false")
    unfiltered = [
        word for name in filters for setting in settings for word in ("-c", f"filter.{name}.{setting}")
    ]
    suspects = set[str]()
    if head:
        differences = (
            "diff-index",
            "-z",
            "--name-only",
            "--no-renames",
            "--ignore-submodules=all",
            head,
            "--",
        )
        suspects.update(repository.records(*unfiltered, *differences))
    for record in repository.records("ls-files", "-z", "-v", "--cached", "--others", "--exclude-standard"):
        # Any other tag marks a file that is untracked, unmerged, outside a sparse checkout or assumed unchanged.
        if (record[0] != "H" or not head) and not record.endswith("/"):
            suspects.add(record[2:])
    for name in filters:
        if re.fullmatch(r"[\w-]+", name, re.ASCII):  # All that a pathspec can name.
            suspects.update(repository.records("ls-files", "-z", "--", f":(attr:filter={name})"))
    suspects.update(_resized(repository, {path: committed[path] for path in committed.keys() - suspects}))
    return suspects


def _filters(repository: Repository) -> set[str]:
    keys = repository.records("config", "-z", "--name-only", "--get-regexp", r"^filter\..*\.", check=False)
    return {key.removeprefix("filter.").rpartition(".")[0] for key in keys}


def _resized(repository: Repository, clean: Listing) -> Iterator[str]:
    """Git calls a file clean after converting its line endings or encoding. Its size gives it away."""
    root = f"{repository.root}/"
    asked = "".join(f"{entry.oid}\n" for entry in clean.values()).encode()
    sizes = (
        repository.git("cat-file", "--batch-check=%(objectsize)", "--buffer", stdin=asked)
        .decode()
        .splitlines()
    )
    for path, size in zip(clean, sizes, strict=True):
        try:
            if str(os.lstat(root + path).st_size) != size:
                yield path
        except OSError:
            yield path


@cache
def _manifest() -> TypeAdapter[list[Change]]:
    return TypeAdapter(list[Change])
