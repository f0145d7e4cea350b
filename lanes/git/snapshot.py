"""A snapshot records the working tree as it is, without touching the index, the stash or any branch.

A snapshot holds the bytes that are on disk, not the bytes that git would commit. Line-ending
attributes, LFS and other filters therefore never make a lane's files differ from the user's.
"""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from posixpath import basename

from pydantic import TypeAdapter

from lanes.files import Base, Listing, SecretFiles, TooLarge, read_file
from lanes.git.repository import Repository
from oplog import Blobs, Change, CorruptLog, Entry, Mode, Snapshot, content_id

MODES: dict[str, Mode] = {"100644": "file", "100664": "file", "100755": "exec", "120000": "link"}
_BATCH_BYTES = 64 << 20
DRAFT_PREFIX = ".pi-draft-"
"""An apply names its temporary files so. They are never part of a snapshot."""


@dataclass(frozen=True)
class Scan:
    """A scan describes the working tree, and how it differs from the HEAD commit."""

    head: str | None
    base: Base
    changes: list[Change]
    """These changes turn the HEAD commit into the working tree."""
    without: tuple[str, ...]
    hidden: list[str]
    """These files were left out because they hold secrets."""
    unreadable: list[str]
    """These files were left out because they are too large or we lack permission to read them."""

    def pin(self, repository: Repository, blobs: Blobs) -> Snapshot:
        """Store the scan: a ref protects the commit from `git gc`, and a blob lists the uncommitted changes."""
        if self.head:
            repository.git("update-ref", f"{repository.pins}/{self.head}", self.head)
        oid = None
        if self.changes:
            (oid,) = blobs.put([_manifest_adapter().dump_json(self.changes, exclude_defaults=True)])
        return Snapshot(
            id=self.base.id, head=self.head, manifest=oid, without=self.without, branch=repository.branch()
        )


def scan(
    repository: Repository, secrets: SecretFiles, *, without: Collection[str] = (), into: Blobs | None
) -> Scan:
    """Scan the working tree, except the paths in `without`. Store uncommitted content in `into`, if it is given."""
    head = repository.head()
    committed = list_commit(repository, head)
    files, unreadable, batch, batch_bytes = dict(committed), [], list[bytes](), 0
    candidates = _possibly_changed(repository, head, committed)
    candidates = {
        path for path in candidates if path in committed or not basename(path).startswith(DRAFT_PREFIX)
    }
    hidden = {path for path in {*files, *candidates} if secrets.hides(path, committed=path in committed)}
    for path in hidden.union(without):
        files.pop(path, None)
    trust_modes = repository.git("config", "--bool", "core.fileMode", check=False) != b"false\n"
    for path in sorted(candidates.difference(hidden, without)):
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
    paths = sorted({*candidates, *hidden, *without})
    versions = ((path, committed.get(path), files.get(path)) for path in paths)
    changes = [Change(path=path, before=old, after=new) for path, old, new in versions if old != new]
    return Scan(head, Base(lambda: files), changes, tuple(sorted(without)), sorted(hidden), unreadable)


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
    """Return the changes by which the snapshot differs from its commit."""
    if snapshot.manifest is None:
        return []
    if (manifest := blobs.get(snapshot.manifest)) is None:
        raise CorruptLog(f"The blob {snapshot.manifest}, which lists the uncommitted files, is missing.")
    return _manifest_adapter().validate_json(manifest)


def list_commit(repository: Repository, commit: str | None) -> Listing:
    """List the commit's files, leaving out submodules."""
    files = {}
    for record in repository.records("ls-tree", "-r", "-z", commit) if commit else ():
        details, _, path = record.partition("\t")
        mode, _, oid = details.split()
        if mode in MODES:
            files[path] = Entry(MODES[mode], oid)
    return files


def _possibly_changed(repository: Repository, head: str | None, committed: Listing) -> set[str]:
    """Return every path whose bytes on disk may differ from those in the commit."""
    filters = _filters(repository)
    # Filters are turned off: git would run them on recently written files, and they may be missing or slow.
    settings = ("clean=", "process=", "required=false")
    overrides = (f"filter.{name}.{setting}" for name in filters for setting in settings)
    unfiltered = [word for override in overrides for word in ("-c", override)]
    candidates = set[str]()
    if head:
        diff = ("diff-index", "-z", "--name-only", "--no-renames", "--ignore-submodules=all", head, "--")
        candidates.update(repository.records(*unfiltered, *diff))
    for record in repository.records("ls-files", "-z", "-v", "--cached", "--others", "--exclude-standard"):
        # A tag other than H marks a file as untracked, unmerged, outside a sparse checkout or assumed unchanged.
        if (record[0] != "H" or not head) and not record.endswith("/"):
            candidates.add(record[2:])
    for name in filters:
        if re.fullmatch(r"[\w-]+", name, re.ASCII):  # A pathspec cannot express any other name.
            candidates.update(repository.records("ls-files", "-z", "--", f":(attr:filter={name})"))
    clean = {path: committed[path] for path in committed.keys() - candidates}
    candidates.update(_with_different_size(repository, clean))
    return candidates


def _filters(repository: Repository) -> set[str]:
    keys = repository.records("config", "-z", "--name-only", "--get-regexp", r"^filter\..*\.", check=False)
    return {key.removeprefix("filter.").rpartition(".")[0] for key in keys}


def _with_different_size(repository: Repository, clean: Listing) -> Iterator[str]:
    """Find files that git calls clean only after converting line endings or encoding: their size is not the blob's."""
    root = f"{repository.root}/"
    oids = "".join(f"{entry.oid}\n" for entry in clean.values()).encode()
    sizes = repository.git("cat-file", "--batch-check=%(objectsize)", "--buffer", stdin=oids)
    for path, size in zip(clean, sizes.decode().splitlines(), strict=True):
        try:
            if str(os.lstat(root + path).st_size) != size:
                yield path
        except OSError:
            yield path


@cache
def _manifest_adapter() -> TypeAdapter[list[Change]]:
    return TypeAdapter(list[Change])
