"""Running the async API from a command: with progress, with signals, and with a result at the end."""

import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

import trio
import typer

from lanes.files.diff import patch
from oplog import PiError
from oplog.words import counted
from orchestrator.api import Pi
from orchestrator.cli import audit, terminal
from orchestrator.cli.options import AgentOptions
from orchestrator.cli.progress import Board, Lines
from orchestrator.result import Result
from orchestrator.views.inspection import coloured
from orchestrator.views.summary import summarize

EXIT_STATUS = {"done": 0, "incomplete": 1, "paused": 3}
FOUND = 4
INTERRUPTED = 130

T = TypeVar("T")


def run_job(
    options: AgentOptions, job: Callable[[Pi], Awaitable[Result]], directory: Path = Path()
) -> NoReturn:
    progress = (Board if sys.stderr.isatty() else Lines)(yes=options.yes)
    pi = Pi(directory, observer=progress, **options.settings)
    try:
        result = interruptible(lambda: job(pi), progress)
    except (PiError, typer.Exit) as error:
        if progress.record and progress.has_logged:
            advice = f"Go on with `pi replay {progress.record.state.last_op}`."
            if options.json:
                terminal.show_json(Result.of(progress.record))
            if progress.record.state.job.started.audit:
                audit.present(progress.record, to_stdout=not options.json)
            if isinstance(error, PiError):
                error.hint = f"{error.hint} {advice}".strip()
            else:
                terminal.say(terminal.spell(f"Interrupted. {advice}"))
        raise
    assert progress.record
    if options.json:
        terminal.show_json(result)
    if result.audit and audit.present(progress.record, to_stdout=not options.json):
        raise typer.Exit(FOUND)
    if not (options.json or result.audit):
        if options.with_patch:
            changes = progress.record.state.job.work.changes()
            terminal.show(
                coloured(
                    patch(changes, progress.record.contents, binary=False)
                    .decode(errors="replace")
                    .split("\n")
                )
            )
        terminal.show([summarize(progress.record, result, terminal.spell)])
    raise typer.Exit(EXIT_STATUS[result.status])


def run_verify(op: str | None, *, json: bool) -> NoReturn:
    verdict = interruptible(lambda: Pi().verify(op))
    if json:
        terminal.show_json(verdict)
    else:
        terminal.show(
            f"Skipped op {each.op}, which could reach outside: {each.detail}" for each in verdict.skipped
        )
        differs = (
            verdict.difference
            and f"Op {verdict.difference.op} of {verdict.difference.lane} differs: {verdict.difference.detail}"
        )
        terminal.show(
            [
                differs
                or f"Session {verdict.session} verified: {counted(verdict.compared, 'op')} came out the same."
            ]
        )
    raise typer.Exit(1 if verdict.difference else 0)


def interruptible(work: Callable[[], Awaitable[T]], progress: Lines | None = None) -> T:
    """Ctrl-C, SIGTERM and a closed terminal all cancel the work, which then winds down in order."""

    async def cancel_on_signal(scope: trio.CancelScope, task_status: trio.TaskStatus[None]) -> None:
        # Under nohup, a hangup is to be ignored.
        heeded = [
            each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN
        ]
        with trio.open_signal_receiver(signal.SIGINT, *heeded) as received:
            task_status.started()
            async for _ in received:
                scope.cancel()

    async def display(progress: Lines) -> None:
        with suppress(OSError):
            await progress.keep_up()

    async def main() -> T | PiError | typer.Exit:
        outcome: T | PiError | typer.Exit = typer.Exit(INTERRUPTED)
        async with trio.open_nursery() as nursery:
            await nursery.start(cancel_on_signal, scope := trio.CancelScope())
            if progress:
                nursery.start_soon(display, progress)
            with scope:
                try:
                    outcome = await work()
                except PiError as error:
                    outcome = error
            nursery.cancel_scope.cancel()
        return outcome

    outcome = trio.run(main)
    if isinstance(outcome, PiError | typer.Exit):
        raise outcome
    return outcome
