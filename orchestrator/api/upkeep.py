"""The commands that look after sessions and the set-up, as functions."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from oplog import ToolSpec, UserError
from orchestrator.config import trust
from orchestrator.config.settings import load_settings
from orchestrator.session import Project
from orchestrator.upkeep.doctor import diagnose, explain
from orchestrator.upkeep.fsck import examine
from orchestrator.upkeep.gc import collect

if TYPE_CHECKING:
    from orchestrator.upkeep.importing.session import Imported

__all__ = [
    "collect",
    "diagnose",
    "examine",
    "explain",
    "import_session",
    "list_tools",
    "register_tool",
    "trust",
]


async def import_session(project: Project, path: Path | str) -> "Imported":
    # The engine takes 0.15 s to import, and most functions here do without it.
    from orchestrator.jobs.kinds import kind_named
    from orchestrator.upkeep.importing.session import import_file

    return await import_file(project, path, kind_named("run"))


def list_tools(notify: Callable[[str], None]) -> list[tuple[ToolSpec, str]]:
    """List the tools that a model gets here, each with where it comes from."""
    from orchestrator.extensions.loading import load_extensions
    from orchestrator.jobs.kinds import kind_named

    root = None
    with suppress(UserError):
        root = Project().repository.root
    if root:
        load_settings(root, {}, notify)  # This tells the user if the project's tools are not trusted.
    tools = {spec.name: (spec, "built in") for spec in kind_named("fanout").preamble().tools}
    tools |= {tool.signature.name: (tool.signature.spec(), "added") for tool in load_extensions(root).tools}
    return list(tools.values())


def register_tool(file: Path, *, force: bool) -> Path:
    """Check a custom tool's file, copy it to the user's tools, and return the copy's path."""
    from orchestrator.extensions.custom_tools import read_tool  # Its libraries take 70 ms to import.

    tool, content = read_tool(file), file.read_bytes()
    place = trust.user_directory() / "tools" / f"{tool.name}.yaml"
    if place.exists() and place.read_bytes() != content and not force:
        raise UserError(
            f"Another tool {tool.name} is registered, in {place}.", hint="Pass --force to replace it."
        )
    place.parent.mkdir(parents=True, exist_ok=True)
    place.write_bytes(content)
    return place
