"""The user's repository. Git itself answers questions about it, since only git knows all its formats."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from oplog import UserError

# Nothing that we ask of git may run the user's hooks, refresh their index or fetch from their remotes.
_QUIETLY = ("--no-optional-locks", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")
PINS = "refs/pi"
_IN_PROGRESS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class GitError(UserError):
    """Git refused, for a reason that it has put into words."""


def git(
    directory: Path,
    *arguments: str,
    stdin: bytes = b"",
    check: bool = True,
    variables: Mapping[str, str] = {},
) -> bytes:
    """Without `check`, a status below 128 is an answer, such as "not set". Above that, git has died."""
    environment = {
        **os.environ,
        **variables,
        "LC_ALL": "C",
        "GIT_NO_LAZY_FETCH": "1",
        "GIT_NO_REPLACE_OBJECTS": "1",
    }
    try:
        done = subprocess.run(
            ["git", *_QUIETLY, *arguments], cwd=directory, input=stdin, capture_output=True, env=environment
        )
    except FileNotFoundError as error:
        raise UserError(f"Cannot find {error.filename}.", hint="Is git installed and on PATH?") from None
    if done.returncode not in range(1 if check else 128):
        said = os.fsdecode(done.stderr).strip().partition("\n")[0].removeprefix("fatal: ")
        raise GitError(f"git failed: {said}", hint="Run `git status` here, and mend what it reports.")
    return done.stdout


@dataclass(frozen=True)
class Repository:
    root: Path
    git_dir: Path
    """This worktree's own."""
    common_dir: Path
    """What all the repository's worktrees share: objects, refs and config."""
    prefix: str
    """Where the user stands, relative to `root`: empty, or ending in `/`."""

    @classmethod
    def discover(cls, directory: Path) -> "Repository":
        asked = ("--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix", "--show-object-format")
        try:
            answer = git(directory, "rev-parse", "--path-format=absolute", *asked)
        except GitError as error:
            if "not a git repository" in error.message or "work tree" in error.message:
                hint = "Change to your project's directory, or run `git init` there."
                raise UserError(
                    f"{directory} is not in the working tree of a git repository.", hint=hint
                ) from None
            raise
        root, git_dir, common_dir, prefix, hashing = os.fsdecode(answer).split("\n")[:5]
        if hashing != "sha1":
            raise UserError(f"This repository uses {hashing} object IDs.", hint="Only sha1 is supported.")
        return cls(Path(root), Path(git_dir), Path(common_dir), prefix)

    @property
    def objects_dir(self) -> Path:
        return self.common_dir / "objects"

    @property
    def sessions_dir(self) -> Path:
        return self.git_dir / "pi"

    @property
    def pins(self) -> str:
        """The refs that shield the commits of this worktree's sessions from `git gc`."""
        return f"{PINS}/main" if self.git_dir == self.common_dir else f"{PINS}/worktrees/{self.git_dir.name}"

    def git(self, *arguments: str, stdin: bytes = b"", check: bool = True) -> bytes:
        return git(self.root, *arguments, stdin=stdin, check=check)

    def records(self, *arguments: str, stdin: bytes = b"", check: bool = True) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.git(*arguments, stdin=stdin, check=check)).split("\0")[:-1]

    def tracks(self, name: str) -> bool:
        """Whether the index holds that file, or any under that directory. An absolute name is outside it."""
        return not os.path.isabs(name) and bool(
            self.records("--literal-pathspecs", "ls-files", "-z", "--", name)
        )

    def staged_modes(self) -> dict[str, str]:
        staged = (record.partition("\t") for record in self.records("ls-files", "-z", "--stage"))
        return {path: details[:6] for details, _, path in staged}

    def untracked(self) -> list[str]:
        """A nested repository is one path that ends in a slash."""
        return self.records("ls-files", "-z", "--others", "--exclude-standard")

    def ignored(self) -> list[str]:
        """A directory that is ignored whole is one path that ends in a slash."""
        return self.records("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")

    def unfinished_business(self) -> str | None:
        """The merge, rebase or the like that the user is in the middle of."""
        return next((name for marker, name in _IN_PROGRESS.items() if (self.git_dir / marker).exists()), None)

    def head(self) -> str | None:
        """The current commit, or `None` before the first."""
        return (
            self.git("rev-parse", "--quiet", "--verify", "HEAD^{commit}", check=False).decode().strip()
            or None
        )

    def resolve(self, revision: str) -> str:
        asked = ("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        if commit := self.git(*asked, check=False).decode().strip():
            return commit
        raise UserError(f"There is no revision {revision!r}.", hint="In CI, fetch that branch first.")
