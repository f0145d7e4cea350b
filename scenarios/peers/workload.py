"""The work that every harness is given: a repository, and the edits to make in it."""

import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha1
from pathlib import Path

LINES = 205
"""Of 20 bytes each, which makes a file of 4 KB."""

GOAL = "Bring the values up to date."


class RunError(Exception):
    """A run did not do its work, so it has no time."""


@dataclass(frozen=True)
class Workload:
    lanes: int = 0
    """With none, one agent does the work itself."""
    turns: int = 10
    """Replies to each worker: a read, then edits, then an answer."""
    bystanders: int = 0
    """Files in the repository that nobody touches."""
    delay_s: float = 0

    @property
    def workers(self) -> range:
        return range(self.lanes or 1)

    @property
    def jobs(self) -> int:
        return min(len(self.workers), 256)

    @property
    def edits(self) -> int:
        return max(self.turns - 2, 0)

    @property
    def requests(self) -> int:
        """A parent takes one turn to delegate and one to answer."""
        return self.lanes * self.turns + 2 if self.lanes else self.turns

    @property
    def prompt(self) -> str:
        return GOAL if self.lanes else task(0)


def path(worker: int) -> str:
    return f"src/part_{worker:04}.py"


def task(worker: int) -> str:
    return f"Update the values in {path(worker)}."


def edit(line: int) -> tuple[str, str]:
    return f'v{line:03} = "old', f'v{line:03} = "new'


def content(name: str, edits: int = 0) -> str:
    """No two files are alike, so a store that shares equal contents gains nothing."""
    return "".join(
        f'v{line:03} = "{"new" if line < edits else "old"} {sha1(f"{name}:{line}".encode()).hexdigest()[:6]}"\n'
        for line in range(LINES)
    )


def create_repository(root: Path, workload: Workload, env: Mapping[str, str]) -> None:
    bystanders = (
        f"lib/package_{index // 25:03}/module_{index:04}.py" for index in range(workload.bystanders)
    )
    for name in (*map(path, workload.workers), *bystanders):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content(name))
    for command in ("init -b main", "add .", "commit -m Start", "repack -ad"):
        subprocess.run(["git", *command.split()], cwd=root, env=env, check=True, capture_output=True)


def verify(root: Path, workload: Workload) -> None:
    names = [path(worker) for worker in workload.workers]
    wrong = [name for name in names if (root / name).read_text() != content(name, workload.edits)]
    if wrong:
        raise RunError(f"{len(wrong)} of {len(names)} files lack their edits, such as {wrong[0]}")
