"""The commands that move a result into, or out of, the user's hands."""

from typing import Annotated

from typer import Option, Typer

from orchestrator.cli.options import JsonOption, SessionOption

app = Typer()


@app.command()
def apply(
    branch: Annotated[str | None, Option(metavar="NAME", help="As a new branch, one commit a lane.")] = None,
    session: SessionOption = None,
    json: JsonOption = False,
) -> None:
    """Take what has merged into the working tree."""
    from oplog.words import counted
    from orchestrator.api import Pi
    from orchestrator.cli import terminal
    from orchestrator.cli.driver import interruptible
    from orchestrator.views import summary

    pi = Pi()
    record = pi.project.read(session)
    if branch is not None:
        commits = interruptible(lambda: pi.branch(branch, record.state.id))
        result, lines = (
            pi.result(record.state.id),
            [f"Made the branch {branch}, with {counted(commits, 'commit')}."],
        )
    else:
        result = interruptible(lambda: pi.apply(record.state.id))
        lines = [*summary.diffstat(record.state.job.undelivered(), record.contents)]
        lines += (
            ["Applied to your working tree.", summary.drift_warning(result)]
            if lines
            else ["There is nothing to apply."]
        )
    if json:
        return terminal.show_json(result)
    if missing := summary.missing(result):
        lines += "Missing is the work of:", *missing
    return terminal.show(filter(None, [*lines, terminal.spell(result.detail) if branch is None else ""]))


@app.command()
def undo(
    lane: Annotated[str | None, Option(metavar="LANE", help="Only this lane's part.")] = None,
    session: SessionOption = None,
    json: JsonOption = False,
) -> None:
    """Take back the newest apply, and keep your later edits."""
    from orchestrator.api import Pi
    from orchestrator.cli import terminal
    from orchestrator.cli.driver import interruptible
    from orchestrator.views.summary import diffstat

    pi = Pi()
    undone = interruptible(lambda: pi.undo(lane, session))
    if json:
        return terminal.show_json(undone.result)
    record = pi.project.read(undone.result.session)
    again = (
        terminal.spell(f" `pi apply --session {record.state.id}` brings it back.") * record.state.job.undone
    )
    return terminal.show([*diffstat(undone.writes, record.contents), f"Taken back.{again}"])
