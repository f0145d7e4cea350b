"""The table of commands. Only the module of the command that runs is imported, which keeps start-up short."""

from pkgutil import resolve_name
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

COMMANDS = {
    "plan": ("agents:plan", "Divide a job into lanes and write PLAN.md; with --fanout, carry it out."),
    "run": ("agents:run", "Do a task with one agent."),
    "replay": ("agents:replay", "Carry a session on from its log."),
    "resolve": ("agents:resolve", "Settle a lane's conflict, and carry the session on."),
    "demo": ("demo:demo", "Watch the real engine refactor a scratch repository, with a scripted model."),
    "audit": ("audit:audit", "Have read-only lanes examine every file, and say what they did not."),
    "apply": ("deliver:apply", "Take what has merged into the working tree."),
    "undo": ("deliver:undo", "Take back the newest apply, and keep your later edits."),
    "log": ("sessions:log", "List a session's operations."),
    "sessions": ("sessions:sessions", "List the repository's sessions, newest first."),
    "blame": ("sessions:blame", "Show which lane and op wrote each line."),
    "report": ("report:report", "Write a session as one HTML file that needs no network."),
    "fsck": ("upkeep:fsck", "Verify the logs, their blobs and their bases."),
    "gc": ("upkeep:gc", "Free the space of old sessions and of rebuildable caches."),
    "trust": ("upkeep:trust", "Let this project's .pi/lanes/ take effect, as it is now."),
    "doctor": (
        "upkeep:doctor",
        "Explain the set-up: the model, the back end, what it enforces and what it does not.",
    ),
    "import": ("upkeep:import_", "Open a TypeScript Pi session as a new session, to go on from with -c."),
    "lanes": ("lanes:app", "Look at a session's lanes, steer them or stop them."),
    "tool": ("tools:app", "List or add the tools that models have."),
}
"""Each command has its function or its group of subcommands, and its help."""


class LazyCommands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        # These stand-ins are enough for the help and for completing a command's name.
        stand_ins = {name: TyperCommand(name, help=summary) for name, (_, summary) in COMMANDS.items()}
        super().__init__(**{**settings, "commands": stand_ins})

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if (name := args[0]) in COMMANDS:
            location, summary = COMMANDS[name]
            target, holder = resolve_name(f"orchestrator.cli.{location}"), typer.Typer(rich_markup_mode=None)
            if isinstance(target, typer.Typer):
                holder.add_typer(target, name=name, help=summary)
            else:
                holder.command(name, help=summary)(target)
            self.commands[name] = typer.main.get_group(holder).commands[name]
        return super().resolve_command(ctx, args)
