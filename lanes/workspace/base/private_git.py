"""Each lane starts with a private `.git`, which borrows the user's history but has its own refs and config.

Its newest commit is the tree that the lane was given, byte for byte, and it applies no filter or line-ending
rule. So `git status` shows what the lane changed and nothing else, and `git stash` gives back the same bytes.
"""

import os
import re
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha1
from pathlib import Path
from typing import NamedTuple

from pygit2 import Odb
from pygit2.enums import ObjectType

from lanes.files import Base, Contents, File, SecretFiles, parents
from lanes.files.diff import quoted
from lanes.git import GitError, Repository
from lanes.git.snapshot import uncommitted
from lanes.workspace.base.extra_files import ExtraFiles
from lanes.workspace.base.scratch_filter import TOOL_ARTIFACTS
from lanes.workspace.disk.files import FileStamp
from oplog import Change, Entry, Snapshot

BRANCH = "refs/heads/pi-lane"
GIT_IDENTITY = "[user]\n\tname = pi\n\temail = pi@lanes.invalid\n"
_CONFIG = f"""\
[core]
\trepositoryFormatVersion = 0
\tcheckStat = minimal
\ttrustCtime = false
[gc]
\tauto = 0
[maintenance]
\tauto = false
{GIT_IDENTITY}"""
_MODES = {"file": 0o100644, "exec": 0o100755, "link": 0o120000}
_EXTENDED, _SKIP_WORKTREE = 0x4000, b"\x40\x00"
_GITLINK = 0o160000
# Git compares the content of a file whose recorded size is 0.
_UNKNOWN_STAMP = FileStamp(0, 0, 0, 0)


class _IndexEntry(NamedTuple):
    path: bytes
    mode: int
    oid: str
    stamp: FileStamp | None = None
    """The stamp is `None` for a committed file that lanes do not get. Git is told not to look for it."""


@dataclass(frozen=True)
class PrivateGit:
    """This is the `.git` at the base, from which that of any other starting tree is derived."""

    git_dir: Path
    user_objects: Path
    commit: str
    date: str
    index: Mapping[bytes, bytes]
    """This maps each path to its encoded entry."""
    omitted: Collection[str]
    """These committed paths are in the index, but not in the base."""
    gitlinks: Mapping[str, str]
    """This maps each submodule to its commit."""
    unversioned: Collection[str]

    def files_at(
        self,
        changes: Mapping[str, Entry | None],
        files: Mapping[str, File],
        stamps: Mapping[str, FileStamp | None],
    ) -> dict[str, bytes]:
        """Return the files to put in a lane's `.git`, so that it has `changes` to the base committed.

        `files` has the changed contents. `stamps` has `None` where the lane's file is not the committed one.
        Git does not run in the lane's own `.git`, because a command could have configured it to run programs.
        """
        outside = {*self.unversioned, *self.gitlinks}
        changes = {path: entry for path, entry in changes.items() if outside.isdisjoint(parents(path))}
        added = {path: entry for path, entry in changes.items() if entry}
        directories = {directory for path in added for directory in parents(path)}
        displaced = [path for path in self.omitted if path in directories or added.keys() & parents(path)]
        index = dict(self.index)
        for path in (*changes, *displaced):
            index.pop(os.fsencode(path), None)
        for path in added:
            mode, oid = added[path]
            entry = _IndexEntry(os.fsencode(path), _MODES[mode], oid, stamps.get(path) or _UNKNOWN_STAMP)
            index[entry.path] = _encode_entry(entry)
        for name in (os.fsencode(path) for path, stamp in stamps.items() if stamp is None):
            if name in index:
                index[name] = _without_stamp(index[name])
        state = {"HEAD": f"ref: {BRANCH}\n".encode(), "index": _encode_index(index)}
        if not changes:
            return state | {BRANCH: f"{self.commit}\n".encode()}
        return state | self._commit(changes.keys() - added, {path: files[path] for path in added})

    def _commit(self, deleted: Collection[str], files: Mapping[str, File]) -> dict[str, bytes]:
        """Return the branch and the pack of a commit on top of the base."""
        header = (
            f"commit {BRANCH}\ncommitter pi <pi@lanes.invalid> {self.date}\n"
            f"data <<END\nThe work that this lane starts from\nEND\nfrom {self.commit}\n"
        )
        stream = [header.encode(), *(b"D %b\n" % quoted(path) for path in sorted(deleted))]
        for path, (mode, content) in sorted(files.items()):
            stream += (
                b"M %o inline %b\ndata %d\n" % (_MODES[mode], quoted(path), len(content)),
                content,
                b"\n",
            )
        with tempfile.TemporaryDirectory(dir=self.git_dir.parent.parent) as temporary:
            git_dir = Path(temporary)
            _create_empty(git_dir)
            stores = (self.git_dir / "objects", self.user_objects)
            (git_dir / "objects/info/alternates").write_bytes(b"\n".join(map(os.fsencode, stores)))
            options = ("-c", "fastimport.unpackLimit=0", "-c", "pack.compression=1", "-c", "core.fsync=none")
            _git(git_dir, *options, "fast-import", "--quiet", stdin=b"".join(stream))
            created = (git_dir / BRANCH, *git_dir.glob("objects/pack/*"))
            return {str(path.relative_to(git_dir)): path.read_bytes() for path in created}


def create_private_git(
    repository: Repository,
    contents: Contents,
    snapshot: Snapshot,
    base: Base,
    stamps: Mapping[str, FileStamp],
    extras: ExtraFiles,
    objects_mount: Path,
) -> PrivateGit:
    """Create the `.git`, and add it to the extra files."""
    git_dir, unversioned = extras.root / ".git", extras.unversioned
    _create_empty(git_dir)
    (git_dir / "info/attributes").write_text("* -text -filter -ident -working-tree-encoding\n")
    (git_dir / "info/exclude").write_bytes(b"\n".join(_excludes(repository, unversioned)))
    if (repository.common_dir / "shallow").exists():
        shutil.copyfile(repository.common_dir / "shallow", git_dir / "shallow")

    changes, objects = uncommitted(contents.blobs, snapshot), Odb(str(git_dir / "objects"))
    for change in changes:
        if change.after:
            objects.write(ObjectType.BLOB, contents.read(change.after.oid))
    omitted = list(_omitted_entries(repository, snapshot, changes, base, unversioned))
    present = (
        _IndexEntry(os.fsencode(path), _MODES[mode], oid, stamps[path])
        for path, (mode, oid) in base.files.items()
    )
    index = {entry.path: _encode_entry(entry) for entry in sorted([*present, *omitted])}
    (git_dir / "index").write_bytes(_encode_index(index))

    alternates = git_dir / "objects/info/alternates"
    alternates.write_bytes(os.fsencode(repository.objects_dir))
    commit, date = _commit_index(git_dir, snapshot.head)
    (git_dir / BRANCH).write_text(f"{commit}\n")
    alternates.write_bytes(os.fsencode(objects_mount))

    ref_options = ("--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes")
    refs = repository.git("for-each-ref", *ref_options)
    # Replacement refs keep `git show` and `git log -p` from printing a secret file that was committed.
    secret = {item.oid for item in omitted if SecretFiles().hides(os.fsdecode(item.path), committed=True)}
    if secret:
        secret -= {entry.oid for entry in base.files.values()}
    for oid in secret:
        placeholder = objects.write(ObjectType.BLOB, b"Hidden from lanes. --expose shows it.\n")
        refs += f"{placeholder} refs/replace/{oid}\n".encode()
    (git_dir / "packed-refs").write_bytes(refs)
    for created in (git_dir, *git_dir.rglob("*")):
        record = extras.directories.add if created.is_dir() else extras.files.add
        record(str(created.relative_to(extras.root)))
    absent = [os.fsdecode(item.path) for item in omitted]
    gitlinks = {os.fsdecode(item.path): item.oid for item in omitted if item.mode == _GITLINK}
    return PrivateGit(git_dir, repository.objects_dir, commit, date, index, absent, gitlinks, unversioned)


def _create_empty(git_dir: Path) -> None:
    for directory in ("objects/info", "refs/heads", "info"):
        (git_dir / directory).mkdir(parents=True, exist_ok=True)
    (git_dir / "HEAD").write_text(f"ref: {BRANCH}\n")
    (git_dir / "config").write_text(_CONFIG)


def _omitted_entries(
    repository: Repository, snapshot: Snapshot, changes: list[Change], base: Base, unversioned: set[str]
) -> Iterator[_IndexEntry]:
    """Yield the committed paths that the base lacks although the user did not delete them."""
    missing = {change.path: change.before for change in changes if change.before and not change.after}
    tagged = repository.records("ls-files", "-z", "-t") if missing else ()
    sparse = {record[2:] for record in tagged if record[0] == "S"}
    for path, entry in missing.items():
        left_out = path in sparse or path in unversioned or SecretFiles().hides(path, committed=True)
        if left_out and not base.files_under[path]:
            yield _IndexEntry(os.fsencode(path), _MODES[entry.mode], entry.oid)
    for record in repository.records("ls-tree", "-r", "-d", "-z", snapshot.head) if snapshot.head else ():
        details, _, path = record.partition("\t")
        mode, kind, oid = details.split()
        if kind == "commit" and path not in base.files and not base.files_under[path]:
            yield _IndexEntry(os.fsencode(path), int(mode, 8), oid)


def _encode_index(entries: Mapping[bytes, bytes]) -> bytes:
    """Encode version 3 of gitformat-index(5). Git would hash every file again to fill in sizes and times."""
    body = struct.pack(">4sII", b"DIRC", 3, len(entries)) + b"".join(
        map(entries.__getitem__, sorted(entries))
    )
    return body + sha1(body).digest()


def _encode_entry(entry: _IndexEntry) -> bytes:
    path, mode, oid, stamp = entry
    seconds, nanoseconds = divmod(stamp.modified_ns if stamp else 0, 10**9)
    flags = min(len(path), 0xFFF) | (0 if stamp else _EXTENDED)
    size = stamp.size if stamp else 0
    fields = (seconds & 0xFFFFFFFF, nanoseconds, mode, size, bytes.fromhex(oid), flags)
    encoded = struct.pack(">8xII8xI8xI20sH", *fields) + (b"" if stamp else _SKIP_WORKTREE) + path
    return encoded + bytes(8 - len(encoded) % 8)


def _without_stamp(encoded: bytes) -> bytes:
    """Clear an entry's times, which are its first 16 bytes."""
    return bytes(16) + encoded[16:]


def _commit_index(git_dir: Path, head: str | None) -> tuple[str, str]:
    """Return a commit of the index, and its date."""
    tree = _git(git_dir, "write-tree", "--missing-ok")
    committed, seconds = _git(git_dir, "log", "-1", "--format=%T %ct", head).split() if head else ("", "0")
    # The commit takes its parent's date and not the present time, so the same base gives the same commit.
    date = f"{seconds} +0000"
    if head and tree == committed:
        return head, date
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"@{date}")
    parent = ("-p", head) if head else ()
    return _git(git_dir, "commit-tree", tree, *parent, "-m", "The working tree", variables=dates), date


def _git(git_dir: Path, *arguments: str, stdin: bytes = b"", variables: Mapping[str, str] = {}) -> str:
    # Git gets none of the user's environment: `GIT_INDEX_FILE` would point it at the user's index.
    environment = {**variables, "PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", f"--git-dir={git_dir}", *arguments]
    result = subprocess.run(command, cwd=git_dir.parent, env=environment, input=stdin, capture_output=True)
    if result.returncode:
        reason = os.fsdecode(result.stderr).strip().rpartition("fatal: ")[2].partition("\n")[0]
        raise GitError(f"Cannot prepare git for the lanes: {reason}", hint="Run `git fsck` here.")
    return result.stdout.decode().strip()


def _excludes(repository: Repository, unversioned: Collection[str]) -> Iterator[bytes]:
    yield from map(str.encode, TOOL_ARTIFACTS)
    configured = repository.records("config", "-z", "--path", "core.excludesFile", check=False)
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    global_excludes = repository.root / configured[0] if configured else default
    for rules in (global_excludes, repository.common_dir / "info/exclude"):
        if rules.is_file():
            yield rules.read_bytes()
    for path in sorted(unversioned):
        yield b"/" + re.sub(rb"([\\*?\[ ])", rb"\\\1", os.fsencode(path)).replace(b"\n", b"?")
    yield b""
