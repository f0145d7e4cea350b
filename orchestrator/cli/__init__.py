"""The `pi` command: a thin layer over `orchestrator.api` and the views."""

import gc
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.commands import LazyCommands
from orchestrator.cli.options import AgentOptions, ContinueOption, with_agent_options

app = typer.Typer(
    cls=LazyCommands,
    help="A coding agent for jobs too big for one context window. Without a command, it opens its interface.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

# The imports inside these functions keep `pi --help` from loading pydantic and the rest, which takes 0.1 s.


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
    from oplog import UserError

    if command := context.invoked_subcommand:
        if options != AgentOptions() or keep_history:
            raise UserError("Options go after the command.", hint=f"For example: `pi {command} --model M`.")
        return
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UserError(
            "The interactive interface needs a terminal.", hint="Use `pi run TASK`, or see `pi --help`."
        )
    from orchestrator.tui import run

    raise typer.Exit(run(Path(), options.settings, keep_history=keep_history))


def main() -> None:
    # Nearly all that is allocated is the folded log, which stays alive, so looking for cycles often is wasted time.
    gc.set_threshold(100_000, 20, 100)
    # httpx would load its own command line, which is most of its import time.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    status = _run()
    with suppress(OSError):
        sys.stderr.flush()
    if _extensions_have_run():
        # They may have exit handlers, threads and open files, which only an ordinary exit sees to.
        sys.exit(status)
    # All is durable by now, and freeing a large session object by object would cost a second.
    os._exit(status)


def _extensions_have_run() -> bool:
    # Importing the module would slow the commands that never load extensions.
    loader = sys.modules.get("orchestrator.extensions.open_files")
    return bool(loader and loader.extensions_have_run())


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        # An ordinary exit would flush again, and change the status if that failed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run() -> int:
    try:
        try:
            app()
        finally:
            _flush_output()
    except SystemExit as done:
        return int(done.code or 0)
    except Exception as error:
        from orchestrator.cli.terminal import report_error

        return report_error(error)
    return 0
