"""The commands that move a result into, or out of, the user's hands."""

from typing import Annotated

from typer import Exit, Option

from oplog import counted, listed, ops
from orchestrator.cli import terminal
from orchestrator.cli.completion import lane_names
from orchestrator.cli.options import JsonOption, SessionOption
from orchestrator.views import Result, diffstat, summary, with_program_name


def apply(
    branch: Annotated[str | None, Option(metavar="NAME", help="As a new branch, one commit a lane.")] = None,
    force: Annotated[bool, Option("--force", help="Even if it fails the check with your changes.")] = False,
    session: SessionOption = None,
    json: JsonOption = False,
) -> None:
    # Help and completion save 0.2 s without the engine.
    from orchestrator.api.pi import Pi
    from orchestrator.cli.progress import LineProgress
    from orchestrator.cli.running import interruptible

    pi = Pi(observer=LineProgress(yes=False))
    record = pi.project.read(session)
    cut_off = record.state.applying
    try:
        made = interruptible(lambda: pi.branch(branch, record.state.id)) if branch is not None else None
        if made is None:
            interruptible(lambda: pi.apply(record.state.id, force=force))
    finally:
        written = [op.writes for op in (cut_off, *record.catch_up()) if isinstance(op, ops.Applying)]
        result = Result.of(record)
        if json:
            terminal.show_json(result)
    if made:
        lines = [f"Made the branch {branch}, with {counted(made.commits, 'commit')}."]
        if made.left_out:
            lines.append(
                f"Git does not commit these, so only plain `pi apply` delivers them: {listed(made.left_out)}."
            )
        if made.passed is not None:
            lines.append(f"The check {'passed' if made.passed else 'failed'} on it: {record.state.job.check}")
    elif written:
        lines = [
            *diffstat(written[-1], record.contents),
            "Applied to your working tree.",
            summary.drift_warning(result),
        ]
        if result.check:
            lines.append(
                f"The check {'passed' if result.check['passed'] else 'failed'}: {result.check['command']}"
            )
    else:
        lines = ["The result was applied earlier." if result.applied else "There is nothing to apply."]
    if missing := summary.missing(result):
        lines += "Missing is the work of:", *missing
    if not json:
        detail = result.detail if result.detail != record.state.job.problem else ""
        terminal.show(filter(None, [*lines, *summary.dropped(result), detail]))
    raise Exit(0 if (made.complete if made else result.status == "done") else 1)


def undo(
    lane: Annotated[
        str | None, Option(metavar="LANE", help="Only this lane's part.", autocompletion=lane_names)
    ] = None,
    session: SessionOption = None,
    json: JsonOption = False,
) -> None:
    from orchestrator.api.pi import Pi
    from orchestrator.cli.progress import LineProgress
    from orchestrator.cli.running import interruptible

    pi = Pi(observer=LineProgress(yes=False))
    undone = interruptible(lambda: pi.undo(lane, session))
    if json:
        return terminal.show_json(undone.result)
    record = pi.project.read(undone.result.session)
    again = f" `pi apply --session {record.state.id}` brings it back." if record.state.job.undone else ""
    return terminal.show(
        [*diffstat(undone.writes, record.contents), with_program_name(f"Taken back.{again}")]
    )
