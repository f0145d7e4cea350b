"""Running the async API from a command: with progress, with signals, and with a result at the end."""

import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

import trio
import typer

from lanes.files import patch
from oplog import PiError, counted
from orchestrator.api import SessionRecord
from orchestrator.api.pi import Pi
from orchestrator.cli import terminal
from orchestrator.cli.options import AgentOptions
from orchestrator.cli.progress import LineProgress, LiveProgress
from orchestrator.views import Result, summarize
from orchestrator.views.audit.reports import render
from orchestrator.views.audit_summary import summarize_audit
from orchestrator.views.inspection import coloured

EXIT_STATUS = {"done": 0, "incomplete": 1, "paused": 3}
FOUND = 4
INTERRUPTED = 130

T = TypeVar("T")


def run_job(
    options: AgentOptions, job: Callable[[Pi], Awaitable[Result]], directory: Path = Path()
) -> NoReturn:
    progress = (LiveProgress if sys.stderr.isatty() else LineProgress)(yes=options.yes)
    pi = Pi(directory, observer=progress, **options.settings)
    try:
        result = interruptible(lambda: job(pi), progress)
    except (PiError, typer.Exit) as error:
        if progress.record and progress.has_logged:
            advice = f"Go on with `pi replay {progress.record.state.last_op}`."
            _show_data(progress.record, Result.of(progress.record), options)
            if isinstance(error, PiError):
                error.hint = f"{error.hint} {advice}".strip()
            else:
                terminal.notify(f"Interrupted. {advice}")
        raise
    assert progress.record
    _show_data(progress.record, result, options)
    if result.audit and result.audit.fails(progress.record.state.job):
        raise typer.Exit(FOUND)
    if not (options.json or result.audit):
        if options.with_patch:
            changes = progress.record.state.job.work.changes()
            text = patch(changes, progress.record.contents, binary=False).decode(errors="replace")
            terminal.show(coloured(text.split("\n")))
        terminal.show([summarize(progress.record, result)])
    raise typer.Exit(EXIT_STATUS[result.status])


def _show_data(record: SessionRecord, result: Result, options: AgentOptions) -> None:
    """Print what scripts rely on however a job stopped: its JSON, and an audit's report."""
    if options.json:
        terminal.show_json(result)
    if result.audit and (audit := record.state.job.started.audit):
        if not (options.json or audit.delivery.output):
            terminal.show_bytes(render(result.audit, audit.delivery.format, result.session))
        terminal.say(summarize_audit(record, result))


def run_verify(op: str | None, *, json: bool) -> NoReturn:
    verdict = interruptible(lambda: Pi().verify(op))
    if json:
        terminal.show_json(verdict)
    else:
        terminal.show(
            f"Skipped op {each.op}, which could reach outside: {each.detail}" for each in verdict.skipped
        )
        if differs := verdict.difference:
            terminal.show([f"Op {differs.op} of {differs.lane} differs: {differs.detail}"])
        else:
            terminal.show(
                [f"Session {verdict.session} verified: {counted(verdict.compared, 'op')} came out the same."]
            )
    raise typer.Exit(1 if verdict.difference else 0)


def interruptible(work: Callable[[], Awaitable[T]], progress: LineProgress | None = None) -> T:
    """Ctrl-C, SIGTERM and a closed terminal all cancel the work, which then winds down in order."""

    async def cancel_on_signal(scope: trio.CancelScope, task_status: trio.TaskStatus[None]) -> None:
        # A signal that is already ignored, as nohup does with a hangup, stays ignored.
        handled = [
            each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN
        ]
        with trio.open_signal_receiver(signal.SIGINT, *handled) as received:
            task_status.started()
            async for _ in received:
                scope.cancel()

    async def display(progress: LineProgress) -> None:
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
