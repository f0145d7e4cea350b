"""Each lane starts with a private `.git`, which borrows the user's history but has its own refs and config.

Its newest commit is the base, byte for byte, and it applies no filter or line-ending rule. So a lane's
`git status` shows what the lane changed and nothing else, and `git stash` gives back the same bytes.
"""

import os
import re
import shutil
import struct
import subprocess
from collections.abc import Collection, Iterator, Mapping
from hashlib import sha1
from pathlib import Path
from typing import NamedTuple

from pygit2 import Odb
from pygit2.enums import ObjectType

from lanes.files import Base, Contents, SecretFiles
from lanes.git import GitError, Repository
from lanes.git.snapshot import uncommitted
from lanes.workspace.base.extra_files import ExtraFiles
from lanes.workspace.base.scratch_filter import TOOL_ARTIFACTS
from lanes.workspace.disk.files import FileStamp
from oplog import Change, Snapshot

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


class _IndexEntry(NamedTuple):
    path: bytes
    mode: int
    oid: str
    stamp: FileStamp | None = None
    """The stamp is `None` for a committed file that lanes do not get. Git is told not to look for it."""


def create_private_git(
    repository: Repository,
    contents: Contents,
    snapshot: Snapshot,
    base: Base,
    stamps: Mapping[str, FileStamp],
    extras: ExtraFiles,
    objects_mount: Path,
) -> None:
    """Create the `.git`, and add it to the extra files."""
    git_dir, unversioned = extras.root / ".git", extras.unversioned
    for directory in ("objects/info", "refs/heads", "info"):
        (git_dir / directory).mkdir(parents=True, exist_ok=True)
    (git_dir / "HEAD").write_text(f"ref: {BRANCH}\n")
    (git_dir / "config").write_text(_CONFIG)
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
    (git_dir / "index").write_bytes(_encode_index([*present, *omitted]))

    alternates = git_dir / "objects/info/alternates"
    alternates.write_bytes(os.fsencode(repository.objects_dir))
    (git_dir / BRANCH).write_text(_commit_index(git_dir, snapshot.head) + "\n")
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
        record = extras.directories.add if created.is_dir() else extras.files.append
        record(str(created.relative_to(extras.root)))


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


def _encode_index(index_entries: list[_IndexEntry]) -> bytes:
    """Encode version 3 of gitformat-index(5). Git would hash every file again to fill in sizes and times."""
    pieces = [struct.pack(">4sII", b"DIRC", 3, len(index_entries))]
    for path, mode, oid, stamp in sorted(index_entries):
        seconds, nanoseconds = divmod(stamp.modified_ns if stamp else 0, 10**9)
        flags = min(len(path), 0xFFF) | (0 if stamp else _EXTENDED)
        size = stamp.size if stamp else 0
        fields = (seconds & 0xFFFFFFFF, nanoseconds, mode, size, bytes.fromhex(oid), flags)
        entry = struct.pack(">8xII8xI8xI20sH", *fields) + (b"" if stamp else _SKIP_WORKTREE) + path
        pieces += entry, bytes(8 - len(entry) % 8)
    body = b"".join(pieces)
    return body + sha1(body).digest()


def _commit_index(git_dir: Path, head: str | None) -> str:
    def git(*arguments: str, **environment: str) -> str:
        # Git gets none of the user's environment: `GIT_INDEX_FILE` would point it at the user's index.
        environment |= {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", f"--git-dir={git_dir}", *arguments]
        result = subprocess.run(command, cwd=git_dir.parent, env=environment, capture_output=True)
        if result.returncode:
            reason = os.fsdecode(result.stderr).strip().partition("\n")[0]
            raise GitError(f"Cannot prepare git for the lanes: {reason}", hint="Run `git fsck` here.")
        return result.stdout.decode().strip()

    tree = git("write-tree", "--missing-ok")
    committed, seconds = git("log", "-1", "--format=%T %ct", head).split() if head else ("", "0")
    if head and tree == committed:
        return head
    # The commit takes its parent's date and not the present time, so the same base gives the same commit.
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"@{seconds} +0000")
    parent = ("-p", head) if head else ()
    return git("commit-tree", tree, *parent, "-m", "The working tree", **dates)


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
