"""`pi tool`."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from oplog import one_line
from orchestrator.api import upkeep
from orchestrator.cli.options import JsonOption
from orchestrator.cli.terminal import notify, show, show_json
from orchestrator.views import table

app = Typer(no_args_is_help=True)


@app.command("list")
def list_tools(json: JsonOption = False) -> None:
    """Show the built-in tools, and those that you or a trusted project have added."""
    tools = upkeep.list_tools(notify)
    if json:
        show_json([{**vars(spec), "source": source} for spec, source in tools])
    else:
        show(table([(spec.name, source, one_line(spec.description, 90)) for spec, source in tools]))


@app.command()
def register(
    file: Annotated[Path, Option("--file", "-f", metavar="FILE", help="The tool, in YAML.")],
    force: Annotated[bool, Option("--force", help="Replace a tool of that name.")] = False,
) -> None:
    """Check a tool's file, and add it to ~/.pi/lanes/tools/."""
    place = upkeep.register_tool(file, force=force)
    show([f"Registered {place.stem}, in {place}."])
