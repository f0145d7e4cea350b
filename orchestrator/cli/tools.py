"""`pi tool`."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from orchestrator.cli.options import JsonOption

app = Typer(help="List or add the tools that models have.", no_args_is_help=True)


@app.command("list")
def list_tools(json: JsonOption = False) -> None:
    """Show the built-in tools, and those that you or a trusted project have added."""
    from contextlib import suppress

    from lanes.tools import BASIC_TOOLS
    from oplog import UserError
    from orchestrator import config
    from orchestrator.cli.terminal import say, show, show_json, spell
    from orchestrator.delegation import FANOUT, INSPECT
    from orchestrator.extensions import addons
    from orchestrator.record import Project
    from orchestrator.views.text import one_line, table

    root = None
    with suppress(UserError):
        root = Project().repository.root
    if root:
        config.load(root, {}, lambda notice: say(spell(notice)))
    known = {
        each.name: (each, "built in") for each in (*(tool.signature for tool in BASIC_TOOLS), FANOUT, INSPECT)
    }
    known |= {tool.signature.name: (tool.signature, "added") for tool in addons.load(root).tools}
    if json:
        return show_json(
            [{**vars(signature.spec()), "source": source} for signature, source in known.values()]
        )
    return show(
        table(
            [
                (name, source, one_line(signature.description, 90))
                for name, (signature, source) in known.items()
            ]
        )
    )


@app.command()
def register(
    file: Annotated[Path, Option("--file", "-f", metavar="FILE", help="The tool, in YAML.")],
    force: Annotated[bool, Option("--force", help="Replace a tool of that name.")] = False,
) -> None:
    """Check a tool's file, and add it to ~/.pi/lanes/tools/."""
    from oplog import UserError
    from orchestrator import trust
    from orchestrator.cli.terminal import show
    from orchestrator.extensions.custom_tools import read_tool

    tool, content = read_tool(file), file.read_bytes()
    place = trust.user_directory() / "tools" / f"{tool.name}.yaml"
    if place.exists() and place.read_bytes() != content and not force:
        raise UserError(
            f"Another tool {tool.name} is registered, in {place}.", hint="Pass --force to replace it."
        )
    place.parent.mkdir(parents=True, exist_ok=True)
    place.write_bytes(content)
    show([f"Registered {tool.name}, in {place}."])
