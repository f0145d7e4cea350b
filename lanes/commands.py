"""Running a command on a lane's tree, with a result that is fit to log and to show to a model."""

from collections.abc import Mapping
from dataclasses import dataclass

from lanes.redaction import gains_placeholder, placeholder_objection
from lanes.runtime import Runtime
from lanes.state import LaneState
from lanes.tree import File, is_git_directory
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
    rolled_back: bool


async def run_command(
    runtime: Runtime, lane: LaneState, command: Command, *, keep_changes: bool
) -> Completed:
    await runtime.journal.sync()
    ran = await runtime.workspace.run(lane.id, lane.tree, command)
    for note in ran.notes:
        runtime.on_notice(note)
    files = {
        path: file for path, file in ran.files.items() if not any(map(is_git_directory, path.split("/")))
    }
    objection = _objection(runtime, lane, files) if keep_changes else None
    versions = {path: (lane.tree.get(path), file) for path, file in files.items()}
    changes = await runtime.contents.store(versions) if keep_changes and not objection else ()
    output = await _bounded(runtime, runtime.redact(ran.output.decode(errors="replace")))
    lines = [
        output.rstrip("\n"),
        *(f"[{note}]" for note in ran.notes),
        objection and f"[Rolled back: {objection}]",
    ]
    return Completed(
        "\n".join(filter(None, lines)), ran.status, changes, round(ran.seconds, 3), bool(objection)
    )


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


async def _bounded(runtime: Runtime, output: str) -> str:
    if len(output) <= HEAD_CHARACTERS + TAIL_CHARACTERS:
        return output
    [oid] = await runtime.contents.keep(output.encode())
    lines = output.count("\n")
    gap = f'[Cut. All {lines} lines can be paged through with read, at the path "output:{oid}".]'
    return f"{output[:HEAD_CHARACTERS]}\n{gap}\n{output[-TAIL_CHARACTERS:]}"
