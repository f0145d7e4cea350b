"""This module queries the user's repository by running git, since only git knows all of its formats."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from oplog import UserError

# Nothing that we ask of git may run the user's hooks, refresh their index or fetch from their remotes.
_NO_SIDE_EFFECTS = ("--no-optional-locks", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")
_FIXED_VARIABLES = {"LC_ALL": "C", "GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1"}
PINS = "refs/pi"
# Git keeps these as files or directories whatever its ref storage.
_STATE_FILES = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "sequencer": "cherry-pick or revert",
}
# These are refs, which a reftable repository does not keep as files.
_STATE_REFS = {"CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}


class GitError(UserError):
    """A git command failed. The message quotes git's own error."""


def git(
    directory: Path,
    *arguments: str,
    stdin: bytes = b"",
    check: bool = True,
    variables: Mapping[str, str] = {},
) -> bytes:
    """Run git. Without `check`, a status below 128 is an answer, such as "not set", and only a fatal error raises."""
    environment = {**os.environ, **variables, **_FIXED_VARIABLES}
    try:
        command = ["git", *_NO_SIDE_EFFECTS, *arguments]
        result = subprocess.run(command, cwd=directory, input=stdin, capture_output=True, env=environment)
    except FileNotFoundError as error:
        raise UserError(f"Cannot find {error.filename}.", hint="Is git installed and on PATH?") from None
    if result.returncode not in range(1 if check else 128):
        reason = os.fsdecode(result.stderr).strip().partition("\n")[0].removeprefix("fatal: ")
        raise GitError(f"git failed: {reason}", hint="Run `git status` here, and fix what it reports.")
    return result.stdout


@dataclass(frozen=True)
class Repository:
    root: Path
    git_dir: Path
    """Each worktree has its own git directory."""
    common_dir: Path
    """All the repository's worktrees share this directory, which holds the objects, refs and config."""
    prefix: str
    """The prefix is the user's current directory, relative to `root`. It is empty or ends in `/`."""

    @classmethod
    def discover(cls, directory: Path) -> "Repository":
        query = ("--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix", "--show-object-format")
        try:
            output = git(directory, "rev-parse", "--path-format=absolute", *query)
        except GitError as error:
            if "not a git repository" in error.message or "work tree" in error.message:
                hint = "Change to your project's directory, or run `git init` there."
                message = f"{directory} is not in the working tree of a git repository."
                raise UserError(message, hint=hint) from None
            raise
        root, git_dir, common_dir, prefix, hashing = os.fsdecode(output).split("\n")[:5]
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
        """Refs under this prefix keep `git gc` from deleting the commits that this worktree's sessions started from."""
        return f"{PINS}/main" if self.git_dir == self.common_dir else f"{PINS}/worktrees/{self.git_dir.name}"

    def git(self, *arguments: str, stdin: bytes = b"", check: bool = True) -> bytes:
        return git(self.root, *arguments, stdin=stdin, check=check)

    def records(self, *arguments: str, stdin: bytes = b"", check: bool = True) -> list[str]:
        """Run a git command that has the `-z` option, and split its output at the NUL bytes."""
        return os.fsdecode(self.git(*arguments, stdin=stdin, check=check)).split("\0")[:-1]

    def tracks(self, name: str) -> bool:
        """Return whether the index has this file, or any file under this directory. An absolute path is never tracked."""
        if os.path.isabs(name):
            return False
        return bool(self.records("--literal-pathspecs", "ls-files", "-z", "--", name))

    def staged_modes(self) -> dict[str, str]:
        staged = (record.partition("\t") for record in self.records("ls-files", "-z", "--stage"))
        return {path: details[:6] for details, _, path in staged}

    def untracked(self) -> list[str]:
        """List the untracked files. A nested repository is listed as one path that ends in a slash."""
        return self.records("ls-files", "-z", "--others", "--exclude-standard")

    def ignored(self) -> list[str]:
        """List the ignored files. A wholly ignored directory is listed as one path that ends in a slash."""
        return self.records("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")

    def operation_in_progress(self) -> str | None:
        """Return the name of the merge, rebase, cherry-pick or revert that the user is in the middle of, if any."""
        found = self.git(
            "cat-file", "--batch-check=found", stdin="\n".join(_STATE_REFS).encode()
        ).splitlines()
        by_file = (name for marker, name in _STATE_FILES.items() if (self.git_dir / marker).exists())
        by_ref = (
            name for name, answer in zip(_STATE_REFS.values(), found, strict=True) if answer == b"found"
        )
        return next(by_file, None) or next(by_ref, None)

    def branch(self) -> str:
        """Return the ref that is checked out, or `HEAD` if it is detached."""
        return os.fsdecode(self.git("symbolic-ref", "--quiet", "HEAD", check=False)).rstrip("\n") or "HEAD"

    def has_switched(self, branch: str, head: str | None) -> bool:
        """True if the user has left `branch`, which was at `head`. A new commit on it is not a switch."""
        if self.branch() != branch:
            return True
        # A detached HEAD has no name to compare, so it must still descend from the same commit.
        return branch == "HEAD" and bool(self.git("rev-list", "-1", f"HEAD..{head}"))

    def head(self) -> str | None:
        """Return the current commit, or `None` if there are no commits yet."""
        output = self.git("rev-parse", "--quiet", "--verify", "HEAD^{commit}", check=False)
        return output.decode().strip() or None

    def resolve(self, revision: str) -> str:
        query = ("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        if commit := self.git(*query, check=False).decode().strip():
            return commit
        raise UserError(f"There is no revision {revision!r}.", hint="In CI, fetch that branch first.")
