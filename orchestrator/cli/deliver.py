"""The commands that move a result into, or out of, the user's hands."""

from typing import Annotated

from typer import Option

from oplog import counted, ops
from orchestrator.api.pi import Pi
from orchestrator.cli import terminal
from orchestrator.cli.completion import lane_names
from orchestrator.cli.options import JsonOption, SessionOption
from orchestrator.cli.running import interruptible
from orchestrator.views import Result, diffstat, summary, with_program_name


def apply(
    branch: Annotated[str | None, Option(metavar="NAME", help="As a new branch, one commit a lane.")] = None,
    session: SessionOption = None,
    json: JsonOption = False,
) -> None:
    pi = Pi()
    record = pi.project.read(session)
    try:
        if branch is None:
            interruptible(lambda: pi.apply(record.state.id))
        else:
            commits = interruptible(lambda: pi.branch(branch, record.state.id))
    finally:
        written = [change for op in record.catch_up() if isinstance(op, ops.Applying) for change in op.writes]
        result = Result.of(record)
        if json:
            terminal.show_json(result)
    if branch is not None:
        lines = [f"Made the branch {branch}, with {counted(commits, 'commit')}."]
    elif written:
        lines = [
            *summary.diffstat(written, record.contents),
            "Applied to your working tree.",
            summary.drift_warning(result),
        ]
    else:
        lines = ["The result was applied earlier." if result.applied else "There is nothing to apply."]
    if missing := summary.missing(result):
        lines += "Missing is the work of:", *missing
    if not json:
        terminal.show(
            filter(None, [*lines, result.detail if result.detail != record.state.job.problem else ""])
        )


def undo(
    lane: Annotated[
        str | None, Option(metavar="LANE", help="Only this lane's part.", autocompletion=lane_names)
    ] = None,
    session: SessionOption = None,
    json: JsonOption = False,
) -> None:
    pi = Pi()
    undone = interruptible(lambda: pi.undo(lane, session))
    if json:
        return terminal.show_json(undone.result)
    record = pi.project.read(undone.result.session)
    again = f" `pi apply --session {record.state.id}` brings it back." if record.state.job.undone else ""
    return terminal.show(
        [*diffstat(undone.writes, record.contents), with_program_name(f"Taken back.{again}")]
    )
