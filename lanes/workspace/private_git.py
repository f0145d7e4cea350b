"""The `.git` that each lane starts with: the user's history, borrowed, under refs and config of its own.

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

from lanes.files.contents import Contents
from lanes.files.secrets import SecretFiles
from lanes.files.tree import Base
from lanes.git.repository import GitError, Repository
from lanes.git.snapshot import uncommitted
from lanes.workspace.files import Stamp
from lanes.workspace.sieve import DROPPINGS
from oplog import Change, Snapshot

BRANCH = "refs/heads/pi-lane"
IDENTITY = "[user]\n\tname = pi\n\temail = pi@lanes.invalid\n"
_CONFIG = f"""\
[core]
\trepositoryFormatVersion = 0
\tcheckStat = minimal
\ttrustCtime = false
[gc]
\tauto = 0
[maintenance]
\tauto = false
{IDENTITY}"""
_MODES = {"file": 0o100644, "exec": 0o100755, "link": 0o120000}
_EXTENDED, _SKIP_WORKTREE = 0x4000, b"\x40\x00"


class _Row(NamedTuple):
    path: bytes
    mode: int
    oid: str
    stamp: Stamp | None = None
    """`None` for what is committed but kept from lanes, which git is told not to look for."""


def create_private_git(
    git_dir: Path,
    repository: Repository,
    contents: Contents,
    snapshot: Snapshot,
    base: Base,
    *,
    stamps: Mapping[str, Stamp],
    foreign: Collection[str],
    objects_seen_at: Path,
) -> None:
    for directory in ("objects/info", "refs/heads", "info"):
        (git_dir / directory).mkdir(parents=True, exist_ok=True)
    (git_dir / "HEAD").write_text(f"ref: {BRANCH}\n")
    (git_dir / "config").write_text(_CONFIG)
    (git_dir / "info/attributes").write_text("* -text -filter -ident -working-tree-encoding\n")
    (git_dir / "info/exclude").write_bytes(b"\n".join(_excludes(repository, foreign)))
    if (repository.common_dir / "shallow").exists():
        shutil.copyfile(repository.common_dir / "shallow", git_dir / "shallow")

    changes, objects = uncommitted(contents.blobs, snapshot), Odb(str(git_dir / "objects"))
    for change in changes:
        if change.after:
            objects.write(ObjectType.BLOB, contents.read(change.after.oid))
    absent = list(_absent(repository, snapshot, changes, base, foreign))
    rows = [
        _Row(os.fsencode(path), _MODES[mode], oid, stamps[path]) for path, (mode, oid) in base.files.items()
    ]
    (git_dir / "index").write_bytes(_index([*rows, *absent]))

    alternates = git_dir / "objects/info/alternates"
    alternates.write_bytes(os.fsencode(repository.objects_dir))
    (git_dir / BRANCH).write_text(_commit_index(git_dir, snapshot.head) + "\n")
    alternates.write_bytes(os.fsencode(objects_seen_at))

    listed = ("--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes")
    refs = repository.git("for-each-ref", *listed)
    # So that `git show` and `git log -p` do not print a secret file that was committed.
    secret = {row.oid for row in absent if SecretFiles().hides(os.fsdecode(row.path), committed=True)}
    for oid in secret and secret - {entry.oid for entry in base.files.values()}:
        stand_in = objects.write(ObjectType.BLOB, b"Hidden from lanes. --expose shows it.\n")
        refs += f"{stand_in} refs/replace/{oid}\n".encode()
    (git_dir / "packed-refs").write_bytes(refs)


def _absent(
    repository: Repository, snapshot: Snapshot, changes: list[Change], base: Base, foreign: Collection[str]
) -> Iterator[_Row]:
    """What the commit has and the base lacks, although the user did not delete it."""
    missing = {change.path: change.before for change in changes if change.before and not change.after}
    tagged = repository.records("ls-files", "-z", "-t") if missing else ()
    sparse = {record[2:] for record in tagged if record[0] == "S"}
    for path, entry in missing.items():
        left_out = path in sparse or path in foreign or SecretFiles().hides(path, committed=True)
        if left_out and not base.files_under[path]:
            yield _Row(os.fsencode(path), _MODES[entry.mode], entry.oid)
    for record in repository.records("ls-tree", "-r", "-d", "-z", snapshot.head) if snapshot.head else ():
        details, _, path = record.partition("\t")
        mode, kind, oid = details.split()
        if kind == "commit" and path not in base.files and not base.files_under[path]:
            yield _Row(os.fsencode(path), int(mode, 8), oid)


def _index(rows: list[_Row]) -> bytes:
    """Version 3 of gitformat-index(5). Git would fill in sizes and times only by hashing every file again."""
    pieces = [struct.pack(">4sII", b"DIRC", 3, len(rows))]
    for path, mode, oid, stamp in sorted(rows):
        seconds, nanoseconds = divmod(stamp.modified_ns if stamp else 0, 10**9)
        flags = min(len(path), 0xFFF) | (0 if stamp else _EXTENDED)
        fields = (
            seconds & 0xFFFFFFFF,
            nanoseconds,
            mode,
            stamp.size if stamp else 0,
            bytes.fromhex(oid),
            flags,
        )
        entry = struct.pack(">8xII8xI8xI20sH", *fields) + (b"" if stamp else _SKIP_WORKTREE) + path
        pieces += entry, bytes(8 - len(entry) % 8)
    body = b"".join(pieces)
    return body + sha1(body).digest()


def _commit_index(git_dir: Path, head: str | None) -> str:
    def git(*arguments: str, **environment: str) -> str:
        # None of the user's environment: `GIT_INDEX_FILE` alone would turn this on their own index.
        environment |= {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", f"--git-dir={git_dir}", *arguments]
        done = subprocess.run(command, cwd=git_dir.parent, env=environment, capture_output=True)
        if done.returncode:
            said = os.fsdecode(done.stderr).strip().partition("\n")[0]
            raise GitError(f"Cannot prepare git for the lanes: {said}", hint="Run `git fsck` here.")
        return done.stdout.decode().strip()

    tree = git("write-tree", "--missing-ok")
    committed, seconds = git("log", "-1", "--format=%T %ct", head).split() if head else ("", "0")
    if head and tree == committed:
        return head
    # Not the present time, so that the same base gives the same commit.
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"@{seconds} +0000")
    return git("commit-tree", tree, *(("-p", head) if head else ()), "-m", "The working tree", **dates)


def _excludes(repository: Repository, foreign: Collection[str]) -> Iterator[bytes]:
    yield from map(str.encode, DROPPINGS)
    configured = repository.records("config", "-z", "--path", "core.excludesFile", check=False)
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    for place in (
        repository.root / configured[0] if configured else usual,
        repository.common_dir / "info/exclude",
    ):
        if place.is_file():
            yield place.read_bytes()
    for path in sorted(foreign):
        yield b"/" + re.sub(rb"([\\*?\[ ])", rb"\\\1", os.fsencode(path)).replace(b"\n", b"?")
    yield b""
