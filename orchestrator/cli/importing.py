"""`pi import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

app = Typer()


@app.command("import")
def import_(
    file: Annotated[Path, Argument(metavar="FILE", help="A .jsonl file under ~/.pi/agent/sessions/.")],
    json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Open a TypeScript Pi session as a new session, to go on from with -c."""
    import trio

    from oplog.words import counted
    from orchestrator.cli import terminal
    from orchestrator.record import Project
    from orchestrator.typescript_pi.importing import import_session

    done = trio.run(import_session, Project(), file)
    if json:
        return terminal.show_json(done)
    parts = [counted(done.messages, "message")]
    parts += [f"{done.branches:,} branches"] * (done.branches > 1)
    parts += [counted(done.compactions, "compaction")] * bool(done.compactions)
    advice = "Next: `pi -c`, `pi run -c TASK` or `pi plan --fanout -c GOAL` goes on from it."
    imported = f"Imported {', '.join(parts)} as session {done.session}."
    return terminal.show(map(terminal.spell, [imported, *done.notes, advice]))
