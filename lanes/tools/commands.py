"""Running a command on a lane's tree, with a result that is fit to log and to show to a model."""

from collections.abc import Mapping
from dataclasses import dataclass

from lanes.agent.state import LaneState
from lanes.files.redaction import gains_placeholder, placeholder_objection
from lanes.files.tree import File, is_git_directory
from lanes.runtime import Runtime
from lanes.workspace import Command, CommandResult
from oplog import Change, ops

HEAD_CHARACTERS = 4_000
TAIL_CHARACTERS = 12_000
SCRATCH_LOST = (
    "What earlier commands installed, built or committed was discarded. The repository's files are intact."
)


@dataclass(frozen=True)
class Completed:
    printed: str
    """Bounded. Where it is cut, it names the blob that holds all of it."""
    notes: tuple[str, ...]
    status: int | None
    seconds: float = 0
    changes: tuple[Change, ...] = ()
    objection: str | None = None
    """Why its changes were rolled back."""

    @property
    def output(self) -> str:
        return "\n".join(filter(None, [self.printed, *(f"[{note}]" for note in self.notes)]))


async def run_command(
    runtime: Runtime, lane: LaneState, command: Command, *, repeatable: bool = False
) -> Completed:
    """Run it for its effects, exactly once: one that was interrupted inside its lane has left no trace."""
    assert not lane.command_in_doubt
    if runtime.settings.sandbox.reaches_outside and not repeatable:
        runtime.journal.record(ops.Began(lane=lane.id))
    ran = await _run(runtime, lane, command)
    files = {
        path: file for path, file in ran.files.items() if not any(map(is_git_directory, path.split("/")))
    }
    objection = _objection(runtime, lane, files)
    versions = {path: (lane.tree.get(path), file) for path, file in files.items()}
    changes = () if objection else await runtime.contents.store(versions)
    notes = (*ran.notes, SCRATCH_LOST * (lane.scratch == "lost"), objection and f"Rolled back: {objection}")
    printed, seconds = await _printed(runtime, ran), round(ran.seconds, 3)
    return Completed(printed, tuple(filter(None, notes)), ran.status, seconds, changes, objection)


async def run_check(runtime: Runtime, lane: LaneState, command: Command) -> Completed:
    """Run it for its verdict. What it does to the files is dropped."""
    ran = await _run(runtime, lane, command)
    return Completed(await _printed(runtime, ran), ran.notes, ran.status, round(ran.seconds, 3))


async def _run(runtime: Runtime, lane: LaneState, command: Command) -> CommandResult:
    await runtime.journal.sync()
    ran = await runtime.workspace.run(lane.id, lane.tree, command)
    for note in ran.notes:
        runtime.on_notice(note)
    return ran


async def _printed(runtime: Runtime, ran: CommandResult) -> str:
    return (await bounded(runtime, runtime.redact(ran.output.decode(errors="replace")))).rstrip("\n")


def _objection(runtime: Runtime, lane: LaneState, files: Mapping[str, File | None]) -> str | None:
    """Why a command's changes cannot stand. They stand or fall together."""
    for path, file in files.items():
        if objection := runtime.objection(lane, path):
            return objection
        if file and gains_placeholder(b"", file.content):
            before = lane.tree.get(path)
            if gains_placeholder(runtime.contents.read(before.oid) if before else b"", file.content):
                return placeholder_objection(path)
    return None


async def bounded(runtime: Runtime, output: str) -> str:
    if len(output) <= HEAD_CHARACTERS + TAIL_CHARACTERS:
        return output
    [oid] = await runtime.contents.keep(output.encode())
    lines = output.count("\n")
    gap = f'[Cut. All {lines} lines can be paged through with read, at the path "output:{oid}".]'
    return f"{output[:HEAD_CHARACTERS]}\n{gap}\n{output[-TAIL_CHARACTERS:]}"
