"""Which files an audit covers, and why it skips the ones that it does."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from lanes.files import Base, is_binary
from lanes.git import Scan, list_commit
from lanes.git.repository import Repository, git
from oplog import UserError

IGNORED_LISTED_MAX = 100
"""An ignored directory with more files than this is listed in the report as one path."""
LINE_BYTES_MEAN_MAX = 2_000

_VENDORED = frozenset(
    {"vendor", "vendored", "_vendor", "third_party", "third-party", "node_modules", "site-packages"}
)
_GENERATED_NAME = re.compile(
    r"(\.min\.(js|css)|\.(js|css)\.map|_pb2(_grpc)?\.pyi?|\.pb\.(go|cc|h)|\.lock|[-.]lock\.(json|yaml)|(^|/)go\.sum)$"
)
_GENERATED_HEADER = re.compile(
    rb"^\W*(@generated\b|(\w+ ){0,3}(auto-?)?generated\b.*\bdo not (edit|modify))", re.I | re.M
)


@dataclass(frozen=True)
class TrustedRevision:
    """The revision given to `--since`. Its files are trusted, and the change under audit is not."""

    commit: str
    base: Base
    changed: frozenset[str]

    @classmethod
    def of(cls, repository: Repository, revision: str, found: Scan) -> "TrustedRevision":
        commit = repository.resolve(revision)
        fork_point = (
            repository.git("merge-base", commit, "HEAD", check=False).decode().strip() if found.head else ""
        )
        if not fork_point:
            raise UserError(
                f"{revision} and HEAD have no commit in common.", hint="In CI, fetch the whole history."
            )
        differing = repository.records(
            "diff", "-z", "--name-only", "--no-renames", "--no-ext-diff", fork_point, "--"
        )
        new = (found.base.files.keys() | set(found.hidden)) - list_commit(repository, fork_point).keys()
        return cls(commit, Base(lambda: list_commit(repository, commit)), frozenset({*differing, *new}))


class SkipRules:
    """Under `since`, a file is generated or vendored only by what the trusted revision says of it."""

    def __init__(
        self,
        repository: Repository,
        paths: list[str],
        since: TrustedRevision | None,
        read: Callable[[str], bytes],
    ) -> None:
        self._since = since
        self._read = read
        self._declared = _attributes(repository, paths, since)

    def by_name(self, path: str) -> str | None:
        declared = self._declared.get(path, {})
        trusted = self._since is None or path in self._since.base.files
        if declared.get("vendored", trusted and not _VENDORED.isdisjoint(path.split("/")[:-1])):
            return "vendored"
        return "generated" if declared.get("generated", trusted and _GENERATED_NAME.search(path)) else None

    def by_content(self, path: str, content: bytes) -> str | None:
        reason = _reason(content)
        if reason == "generated" and self._declared.get(path, {}).get("generated") is False:
            return None
        if reason is None or self._since is None:
            return reason
        entry = self._since.base.files.get(path)
        if entry:
            return reason if _reason(self._read(entry.oid)) else None
        # NULs in a comment must not hide a new source file.
        return reason if reason == "binary" and _is_mostly_unprintable(content) else None


def outside_the_base(repository: Repository, found: Scan) -> Iterator[tuple[str, str]]:
    """Yield each path that is on disk but not in the base, with the reason."""
    for path in repository.ignored():
        below = _files_under(repository.root, path) if path.endswith("/") else ()
        inside = list(islice(below, IGNORED_LISTED_MAX + 1))
        yield from (
            (each, "ignored") for each in (inside if 0 < len(inside) <= IGNORED_LISTED_MAX else [path])
        )
    if ".gitmodules" in found.base.files:
        modes = repository.staged_modes()
        yield from ((f"{path}/", "submodule") for path, mode in modes.items() if mode == "160000")
    yield from ((path, "nested repository") for path in repository.untracked() if path.endswith("/"))
    yield from ((path, "secret") for path in found.hidden if os.path.lexists(repository.root / path))
    yield from ((path, "unreadable, or too large") for path in found.unreadable)


def _reason(content: bytes) -> str | None:
    if is_binary(content):
        return "binary"
    head = content[:1024]
    declared = b"generated" in head.lower() and _GENERATED_HEADER.search(head)
    minified = len(content) > 50_000 and len(content) > LINE_BYTES_MEAN_MAX * (content.count(b"\n") + 1)
    return "generated" if declared else "minified" if minified else None


def _is_mostly_unprintable(content: bytes) -> bool:
    text = content.replace(b"\0", b"").decode(errors="replace")
    return len(re.findall("[\x01-\x08\x0e-\x1f\ufffd]", text)) * 10 >= len(text)


def _files_under(root: Path, directory: str) -> Iterable[str]:
    for place, _, names in os.walk(root / directory):
        yield from (os.path.relpath(os.path.join(place, name), root) for name in names)


def _attributes(
    repository: Repository, paths: list[str], since: TrustedRevision | None
) -> dict[str, dict[str, bool]]:
    """Read `linguist-generated` and `linguist-vendored`, for the paths where `.gitattributes` sets or unsets them."""
    asked = os.fsencode("".join(f"{path}\0" for path in paths))
    names = ("linguist-generated", "linguist-vendored")
    if since is None:
        answer = repository.git("check-attr", "-z", "--stdin", *names, stdin=asked)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            git(repository.root, "-c", "core.splitIndex=false", "read-tree", since.commit, variables=index)
            query = ("check-attr", "-z", "--stdin", "--cached", *names)
            answer = git(repository.root, *query, stdin=asked, variables=index)
    fields, declared = os.fsdecode(answer).split("\0"), dict[str, dict[str, bool]]()
    for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        if value != "unspecified":
            declared.setdefault(path, {})[name.removeprefix("linguist-")] = value not in ("unset", "false")
    return declared
