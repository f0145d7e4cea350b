"""This module writes a branch's commits into the user's repository, and creates its ref."""

import os
from collections.abc import Iterator

from lanes.files import Tree
from lanes.files.diff import GIT_MODES, quoted
from lanes.git import GitError, Repository
from oplog import UserError, listed
from orchestrator.delivery.branch.commits import BranchDraft, draft_branch
from orchestrator.delivery.branch.message import commit_message
from orchestrator.delivery.destination import ApplyRefused, Destination, IsChecked, needs_no_check
from orchestrator.session.writer import Session

_UNWRITTEN_REF = b"refs/pi/unwritten"


class Branch(Destination):
    """A new branch. Neither the user's index nor their working tree is changed in making it."""

    def __init__(self, session: Session, name: str) -> None:
        self.name = name
        self.commits = 0
        self.left_out: list[str] = []
        """The job changed these paths, but they are ignored or in a submodule, so the branch lacks them."""
        self._session = session
        self._repository = session.project.repository
        self._drafts: dict[tuple[str | None, str], BranchDraft] = {}

    async def deliver(self, is_checked: IsChecked = needs_no_check) -> Tree | None:
        check_branch_name(self._repository, self.name)
        head = self._repository.head()
        if (key := (head, self._session.state.parent.tree.id)) not in self._drafts:
            self._drafts = {key: await draft_branch(self._session.record, head)}
        draft = self._drafts[key]
        self.left_out = draft.left_out
        if not draft.commits and draft.left_out:
            raise ApplyRefused(
                f"No branch was made, because git would commit none of the changes: {listed(draft.left_out)}.",
                hint="They are ignored or in a submodule. Take them with plain `pi apply`.",
            )
        if not draft.commits:
            raise UserError("The session has no changes that HEAD lacks.", hint="See `pi lanes list`.")
        if not is_checked(draft.tree):
            return draft.tree
        stream = b"".join(self._import_stream(draft, head))
        tip = self._repository.git("fast-import", "--quiet", "--done", stdin=stream).decode().strip()
        try:
            # With an empty old value, git creates the ref only if it does not exist.
            self._repository.git("update-ref", "-m", "pi apply --branch", f"refs/heads/{self.name}", tip, "")
        except GitError:
            check_branch_name(self._repository, self.name)
            raise
        self.commits = len(draft.commits)
        return None

    def _import_stream(self, draft: BranchDraft, head: str | None) -> Iterator[bytes]:
        """Yield the input for `git fast-import`, which will print the last commit's ID and update no ref."""
        author, committer = (
            self._repository.git("var", f"GIT_{role}_IDENT") for role in ("AUTHOR", "COMMITTER")
        )
        for n, (lane, files) in enumerate(draft.commits, 1):
            yield b"commit %b\nmark :%d\nauthor %bcommitter %b" % (_UNWRITTEN_REF, n, author, committer)
            yield _data(os.fsencode(commit_message(self._session, lane)))
            if head and n == 1:
                yield b"from %b\n" % head.encode()
            yield from (b"D %b\n" % quoted(path) for path, file in files.items() if not file)
            for path, file in files.items():
                if file:
                    yield b"M %b inline %b\n%b" % (GIT_MODES[file.mode], quoted(path), _data(file.content))
        yield b"\nget-mark :%d\nreset %b\n\ndone\n" % (len(draft.commits), _UNWRITTEN_REF)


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


def _data(content: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(content), content)
