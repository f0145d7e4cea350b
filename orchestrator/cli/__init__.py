"""The `pi` command: a thin layer over `orchestrator.Pi` and the views.

Each command imports what it needs when it runs, so that none pays for another's libraries.
"""

import gc
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import audit, deliver, importing, lanes, look, report, setup, tools, upkeep, work
from orchestrator.cli.options import AgentOptions, ContinueOption, with_agent_options

app = typer.Typer(
    help="A coding agent for jobs too big for one context window. Without a command, it opens its interface.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (work, audit, deliver, look, report, upkeep, setup, importing):
    app.add_typer(commands.app)
app.add_typer(lanes.app, name="lanes")
app.add_typer(tools.app, name="tool")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"pi-lanes {version('pi-lanes')}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
@with_agent_options
def _root(
    options: AgentOptions,
    context: typer.Context,
    keep_history: ContinueOption = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    if context.invoked_subcommand and options == AgentOptions() and not keep_history:
        return
    from oplog import UserError

    if context.invoked_subcommand:
        raise UserError(
            "Options go after the command.", hint=f"For example: `pi {context.invoked_subcommand} --model M`."
        )
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UserError(
            "The interactive interface needs a terminal.", hint="Use `pi run TASK`, or see `pi --help`."
        )
    from orchestrator.tui import run

    raise typer.Exit(run(Path(), options.settings, keep_history=keep_history))


def main() -> None:
    # Nearly all that is allocated is log, which stays: looking for cycles in it often is wasted time.
    gc.set_threshold(100_000, 20, 100)
    # httpx would load its own command line, which is most of its import time.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    status = _run()
    with suppress(OSError):
        sys.stderr.flush()
    # All is durable by now, and taking a large session apart object by object would cost a second.
    os._exit(status)


def _run() -> int:
    try:
        try:
            app()
        finally:
            with suppress(BrokenPipeError):
                sys.stdout.flush()
    except SystemExit as done:
        return int(done.code or 0)
    except Exception as error:
        from oplog import PiError, StorageError, UserError
        from orchestrator.cli.terminal import say, spell

        if not isinstance(error, PiError | OSError):
            raise
        hint = error.hint if isinstance(error, PiError) else ""
        say(spell(f"error: {error}\n{hint}".rstrip()))
        return 2 if isinstance(error, UserError) else 3 if isinstance(error, StorageError) else 1
    return 0
