"""A result as a new branch on HEAD: one commit for each lane, holding only that lane's changes."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from lanes.files import Base, Contents, Tree
from lanes.files.diff import GIT_MODES, quoted
from lanes.git import GitError, Repository
from lanes.git.snapshot import list_commit, uncommitted
from lanes.merge.trees import merge_into
from oplog import Change, Entry, NetChanges, UserError, content_id, listed
from orchestrator.delivery.destination import ApplyRefused, Destination, IsChecked
from orchestrator.session import Lane, SessionRecord
from orchestrator.session.writer import Session

SUBJECT_CHARACTERS_MAX = 72


@dataclass
class Branch(Destination):
    """A new branch. Neither the index nor the working tree is involved in making it."""

    session: Session
    name: str
    commits: int = 0
    left_out: tuple[str, ...] = ()

    async def deliver(self, is_checked: IsChecked = lambda tree: True) -> None:
        self.commits = await _build_branch(self.session.record, self.name)


def check_branch_name(repository: Repository, name: str) -> None:
    ref = f"refs/heads/{name}"
    normal = os.fsdecode(repository.git("check-ref-format", "--normalize", ref, check=False)).strip()
    if normal != ref or name.startswith("-") or name == "HEAD":
        raise UserError(f"{name!r} is not a valid branch name.", hint="Choose another.")
    for taken in os.fsdecode(
        repository.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
    ).split():
        if f"{name}/".startswith(f"{taken}/") or taken.startswith(f"{name}/"):
            raise UserError(f"The branch {taken} already exists.", hint="Choose a new name.")
    try:
        repository.git("var", "GIT_COMMITTER_IDENT")
    except GitError:
        raise UserError(
            "Git does not know who you are.", hint="Set user.name and user.email with `git config`."
        ) from None


async def _build_branch(record: SessionRecord, name: str) -> int:
    repository, contents = record.project.repository, record.contents
    check_branch_name(repository, name)
    head = repository.head()
    tree, commits = Tree(Base(lambda: list_commit(repository, head))), list[bytes]()
    committer = repository.git("var", "GIT_COMMITTER_IDENT").strip()
    # If a lane copied a file that has uncommitted work, committing the copy would publish that work.
    dirty = uncommitted(contents.blobs, record.state.job.started.base)
    private = {change.after.oid for change in dirty if change.after} - {content_id(b"")}
    private -= {entry.oid for entry in tree.listing().values()}
    for lane, changes in _by_lane(record):
        merged = await merge_into(tree, _as_committed(repository, contents, tree, changes), contents)
        needing = [conflict.path for conflict in merged.conflicts]
        needing += [change.path for change in merged.changes if change.before and not tree.get(change.path)]
        needing += [change.path for change in merged.changes if change.after and change.after.oid in private]
        if needing:
            raise ApplyRefused(
                f"Lane {lane.name} builds on uncommitted work, or conflicts with HEAD, in {listed(needing)}.",
                hint="Commit your work there first, or take the result with plain `pi apply`.",
            )
        if merged.changes:
            tree = tree.apply(merged.changes)
            start = [b"from %b\n" % head.encode()] if head and not commits else []
            header = b"commit refs/heads/%b\ncommitter %b\n" % (os.fsencode(name), committer)
            commits.append(
                b"".join([header, _data(_message(record, lane)), *start, *_files(merged.changes, contents)])
            )
    if not commits:
        raise UserError("The session has no changes that HEAD lacks.", hint="See `pi lanes list`.")
    repository.git("fast-import", "--quiet", "--done", stdin=b"".join([*commits, b"done\n"]))
    return len(commits)


def _by_lane(record: SessionRecord) -> Iterator[tuple[Lane, tuple[Change, ...]]]:
    for lane, parts in groupby(record.state.job.contributions, key=lambda part: part[0]):
        yield lane, NetChanges(change for _, changes in parts for change in changes).changes()


def _as_committed(
    repository: Repository, contents: Contents, tree: Tree, changes: Sequence[Change]
) -> list[Change]:
    """Run changes through git's filters, since lanes hold the working tree's bytes and a commit does not."""

    asked = b"".join(os.fsencode(f"{change.path}\0") for change in changes)
    fields = repository.records(
        "check-attr", "-z", "--stdin", "filter", "ident", "working-tree-encoding", stdin=asked
    )
    filtered = {path for path, value in zip(fields[::3], fields[2::3], strict=True) if value != "unspecified"}

    def clean(path: str, entry: Entry | None) -> Entry | None:
        if entry is None or entry.mode == "link" or entry == tree.get(path):
            return entry
        if path not in filtered and b"\r" not in contents.read(entry.oid):
            return entry
        oid = repository.git("hash-object", "-w", "--stdin", f"--path={path}", stdin=contents.read(entry.oid))
        return Entry(entry.mode, oid.decode().strip())

    paths = b"".join(os.fsencode(f"./{change.path}\0") for change in changes)
    # As with `git add`, an ignored file stays out of the commit.
    ignored = set(repository.records("check-ignore", "-z", "--stdin", "--no-index", stdin=paths, check=False))
    wanted = (change for change in changes if tree.get(change.path) or f"./{change.path}" not in ignored)
    return [
        Change(path=each.path, before=clean(each.path, each.before), after=clean(each.path, each.after))
        for each in wanted
    ]


def _files(changes: Sequence[Change], contents: Contents) -> Iterator[bytes]:
    for change in sorted(changes, key=lambda change: change.after is not None):
        if change.after:
            yield b"M %b inline %b\n" % (GIT_MODES[change.after.mode], quoted(change.path))
            yield _data(contents.read(change.after.oid))
        else:
            yield b"D %b\n" % quoted(change.path)


def _message(record: SessionRecord, lane: Lane) -> bytes:
    task = (lane.spec.task or lane.spec.run or "").replace("\0", "").strip()
    subject = f"{lane.name}: {task.partition(chr(10))[0]}"
    short = (
        subject if len(subject) <= SUBJECT_CHARACTERS_MAX else subject[: SUBJECT_CHARACTERS_MAX - 3] + "..."
    )
    body = [task] if short != f"{lane.name}: {task}" else []
    return os.fsencode("\n\n".join([short, *body, f"Pi-Session: {record.state.id}\nPi-Lane: {lane.id}\n"]))


def _data(content: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(content), content)
