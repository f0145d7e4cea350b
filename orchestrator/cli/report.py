"""The command that writes a session as one HTML file."""

from pathlib import Path
from typing import Annotated

from typer import Option

from oplog import UserError
from orchestrator.api import Project
from orchestrator.cli.options import SessionOption
from orchestrator.cli.terminal import show, show_bytes
from orchestrator.report import FullRecord, as_json, build, render, save


def report(
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Default: pi-report-SESSION.html.")
    ] = None,
    session: SessionOption = None,
    json: Annotated[bool, Option("--json", help="Print the report's data, and write no file.")] = False,
) -> None:
    if json and output:
        raise UserError("--json prints its data, and takes no -o.", hint="Redirect it with `> FILE`.")
    made = build(FullRecord.read(Project(), session))
    if json:
        return show_bytes(as_json(made) + b"\n")
    path = output or Path(f"pi-report-{made.overview.session}.html")
    save(render(made), path)
    return show([f"Wrote {path}."])
