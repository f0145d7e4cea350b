"""Running a command on a lane's tree, with a result that is fit to log and to show to a model."""

from dataclasses import dataclass

from lanes.runtime import Runtime
from lanes.state import LaneState
from lanes.tree import is_git_directory
from lanes.workspace import Command
from oplog import Change

HEAD_CHARACTERS = 4_000
TAIL_CHARACTERS = 12_000


@dataclass(frozen=True, slots=True)
class Completed:
    output: str
    """Bounded. Where it is cut, it names the blob that holds all of it."""
    status: int | None
    changes: tuple[Change, ...]
    seconds: float


async def run_command(
    runtime: Runtime, lane: LaneState, command: Command, *, keep_changes: bool
) -> Completed:
    await runtime.journal.sync()
    ran = await runtime.workspace.run(lane.id, lane.tree, command)
    files = {
        path: file for path, file in ran.files.items() if not any(map(is_git_directory, path.split("/")))
    }
    versions = {path: (lane.tree.get(path), file) for path, file in files.items()}
    changes = await runtime.contents.store(versions) if keep_changes else ()
    notes = [*ran.notes]
    if files and runtime.read_only:
        notes.append("This job is read-only, so the command's changes were not kept.")
    output = await _bounded(runtime, ran.output.decode(errors="replace"))
    lines = [output.rstrip("\n")] * bool(output) + [f"[{note}]" for note in notes]
    return Completed("\n".join(lines), ran.status, changes, round(ran.seconds, 3))


async def _bounded(runtime: Runtime, output: str) -> str:
    if len(output) <= HEAD_CHARACTERS + TAIL_CHARACTERS:
        return output
    [oid] = await runtime.contents.keep(output.encode())
    lines = output.count("\n")
    gap = f'[Cut. All {lines} lines can be paged through with read, at the path "output:{oid}".]'
    return f"{output[:HEAD_CHARACTERS]}\n{gap}\n{output[-TAIL_CHARACTERS:]}"
