"""This module finds every version of a secret-named file that git holds, since `git log -p` would print it."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile

from lanes.files.secrets import RULES, SecretFiles
from lanes.git.repository import GitError, Repository, git
from oplog.disk import make_private_directory

COMMITS_AT_ONCE = 10_000
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_RAW_DIFF = ("-z", "--raw", "--no-renames", "--no-abbrev")
_NEW_BLOB_AND_PATH = re.compile(rb":[^\0]* ([0-9a-f]{40}) [A-Z]+\0([^\0]*)\0")
_TREE_ENTRY = re.compile(rb"\d+ ([^\0]*)\0(.{20})", re.DOTALL)


def past_secret_files(repository: Repository, head: str | None) -> Iterator[bytes]:
    """Yield the content of the secret-named files in the index, and in all refs and reflogs, submodules' too."""
    caches = repository.sessions_dir / ".secret-files"
    staged = repository.git("diff-index", "--cached", *_RAW_DIFF, head or _EMPTY_TREE, "--")
    blobs = _History(repository.git_dir, repository.common_dir, caches).secret_blobs()
    yield from _contents(repository.objects_dir, blobs | _secret_blobs_in(staged))
    for git_dir in _submodule_git_dirs(repository.git_dir):
        # What git cannot open here, it cannot print in a lane either.
        with suppress(GitError):
            yield from _contents(git_dir / "objects", _History(git_dir, git_dir, caches).secret_blobs())


@dataclass(frozen=True)
class _History:
    git_dir: Path
    common_dir: Path
    caches: Path

    def secret_blobs(self) -> set[str]:
        """Search the commits that no earlier call has searched. The cache holds only object IDs."""
        key = self._cache_key()
        searched, blobs = self._read_cache(key)
        try:
            tips = set(self._commits("--no-walk=unsorted", "--all", "--reflog"))
            # Git may walk a long way only to find that nothing is new, so it is not asked.
            if tips <= searched:
                return blobs
            wanted = [*(tips - searched), *(f"^{tip}" for tip in searched)]
            commits = self._commits("--stdin", stdin="\n".join(wanted))
            for start in range(0, len(commits), COMMITS_AT_ONCE):
                batch = "".join(f"{commit}\n" for commit in commits[start : start + COMMITS_AT_ONCE])
                # `rev-list --objects` would miss a renamed file, since it lists each blob under only one name.
                options = ("--stdin", "-r", "-c", "--root", "--no-commit-id", *_RAW_DIFF)
                blobs |= _secret_blobs_in(self._git("diff-tree", *options, stdin=batch))
        except GitError:
            return blobs | self._blobs_in_any_tree()
        self._write_cache(key, tips, blobs)
        return blobs

    def _commits(self, *options: str, stdin: str = "") -> list[str]:
        # A commit that was searched may since have been pruned.
        return self._git("rev-list", "--ignore-missing", *options, stdin=stdin).decode().split()

    def _blobs_in_any_tree(self) -> set[str]:
        """Search the trees that are present. Git cannot walk a history that is damaged or was cloned without trees."""
        objects = self._git(
            "cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objecttype) %(objectname)"
        )
        trees = {line[5:] for line in objects.decode().splitlines() if line.startswith("tree ")}
        contents, hides = _contents(self.common_dir / "objects", trees), cache(SecretFiles().hides)
        entries = (entry for tree in contents for entry in _TREE_ENTRY.findall(tree))
        return {oid.hex() for name, oid in entries if hides(os.fsdecode(name))}

    def _git(self, *arguments: str, stdin: str = "") -> bytes:
        # A submodule's config may name a working tree that is gone.
        return git(self.git_dir, "--git-dir=.", "--work-tree=.", *arguments, stdin=stdin.encode())

    def _cache_key(self) -> str:
        """Deepening a shallow clone gives new ancestors to commits that were searched, so it changes the key."""
        shallow = self.common_dir / "shallow"
        return sha256(RULES.encode() + (shallow.read_bytes() if shallow.exists() else b"")).hexdigest()

    @property
    def _cache(self) -> Path:
        return self.caches / sha256(os.fsencode(os.path.relpath(self.git_dir, self.caches))).hexdigest()[:16]

    def _read_cache(self, key: str) -> tuple[set[str], set[str]]:
        with suppress(OSError, ValueError, LookupError, TypeError):
            cached = json.loads(self._cache.read_bytes())[key]
            return set(cached["tips"]), set(cached["blobs"])
        return set(), set()

    def _write_cache(self, key: str, tips: set[str], blobs: set[str]) -> None:
        with suppress(OSError):
            make_private_directory(self.caches)
            with NamedTemporaryFile("w", dir=self.caches, delete=False) as draft:
                json.dump({key: {"tips": sorted(tips), "blobs": sorted(blobs)}}, draft)
            os.replace(draft.name, self._cache)


def _secret_blobs_in(raw_diff: bytes) -> set[str]:
    changes, secrets = _NEW_BLOB_AND_PATH.findall(raw_diff), SecretFiles()
    hidden = {path for path in {path for _, path in changes} if secrets.hides(os.fsdecode(path))}
    return {oid.decode() for oid, path in changes if path in hidden} - {"0" * 40}


def _submodule_git_dirs(git_dir: Path) -> Iterator[Path]:
    for directory, inner, names in os.walk(git_dir / "modules"):
        if "HEAD" in names:
            inner[:] = {"modules"}.intersection(inner)
            yield Path(directory)


def _contents(objects_dir: Path, oids: set[str]) -> Iterator[bytes]:
    """Read the objects that are present. Unlike git, pygit2 never fetches what a partial clone lacks."""
    if not oids:
        return
    import pygit2  # Importing here saves about 40 ms when no secret file was ever committed.

    objects = pygit2.Odb(str(objects_dir))
    for oid in oids:
        with suppress(KeyError, OSError, pygit2.GitError):
            yield objects.read(oid)[1]
