"""This module runs a command's process under a timeout and its limits, whether or not the command is confined."""

import math
import os
import signal
import subprocess
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

import trio

from lanes.workspace.confinement.interception import Interceptor
from lanes.workspace.confinement.toolchains import find_program
from lanes.workspace.interface import Command, CommandResult
from lanes.workspace.process.limits import CommandLimits
from lanes.workspace.process.output import OutputPipe
from lanes.workspace.process.usage import UsageMeter
from oplog import UserError

T = TypeVar("T")
EXIT_WAIT_S_MAX = 0.3
_MEASURE_EVERY_S, _MEASURE_EVERY_S_MAX = 0.05, 0.5
NUL_REFUSAL = b"bash: a command cannot contain a NUL character\n"


@dataclass
class ChildProcess:
    """A thread starts a command's top process and waits for it, because interception works per thread."""

    argv: Sequence[str]
    descriptors: Collection[int] = ()
    interceptor: Interceptor | None = None
    directory: Path = Path("/")
    environment: Mapping[str, str] | None = None
    helper_threads: int = 0
    """This many of the threads below the top process are pi's own, and do not count against the limit."""

    def __post_init__(self) -> None:
        self.popen: subprocess.Popen[bytes] | None = None
        self._start_lock = threading.Lock()
        self._cancelled = False
        self._exited = threading.Event()

    @property
    def running_pid(self) -> int | None:
        return self.popen.pid if self.popen and self.popen.returncode is None else None

    async def run(self, stdin: IO[bytes], output: int) -> int:
        """Return the exit status. If this is cancelled after the process started, the caller must kill it."""

        def run_in_thread() -> int:
            call = partial(self._start_and_wait, stdin, output)
            try:
                return self.interceptor.run_intercepted(call) if self.interceptor else call()
            finally:
                self._exited.set()

        try:
            return await _in_own_thread(run_in_thread)
        finally:
            # The lock ensures that the process has either started by now or never will.
            with self._start_lock:
                self._cancelled = True

    async def wait_for_exit(self) -> None:
        if self.popen and not self._exited.is_set():
            await _in_own_thread(self._exited.wait)

    def _start_and_wait(self, stdin: IO[bytes], output: int) -> int:
        with self._start_lock:
            if self._cancelled:
                return -signal.SIGKILL
            self.popen = subprocess.Popen(
                self.argv,
                cwd=self.directory,
                env=self.environment,
                stdin=stdin,
                stdout=output,
                stderr=output,
                pass_fds=self.descriptors,
                start_new_session=True,
            )
        return self.popen.wait()


class Launcher(ABC):
    """A launcher starts and kills a command's processes. Each back end has one, as do unconfined commands."""

    limits: CommandLimits | None = None
    _process: ChildProcess | None = None

    @abstractmethod
    async def execute(self, argv: list[str], stdin: IO[bytes], output: int) -> int:
        """Run `argv` and return its exit status. However the call ends, it kills the command's processes."""

    async def wait_for_exit(self) -> None:
        """Wait until the killed processes are gone. Their files must not be touched before that."""
        if self._process:
            await self._process.wait_for_exit()

    async def wait_for_excess(self) -> str:
        """Wait until the running command passes a limit, and return a note that says which."""
        meter, pause_s = None, _MEASURE_EVERY_S
        while True:
            await trio.sleep(pause_s if self.limits else math.inf)
            if self.limits and self._process and (pid := self._process.running_pid):
                meter = meter or UsageMeter(self.limits, pid, self._process.helper_threads)
                if note := await _in_own_thread(meter.passed_limit):
                    return note
                # A large command is measured less often, so that measuring stays a small part of the work.
                pause_s = min(_MEASURE_EVERY_S + 20 * meter.cost_s, _MEASURE_EVERY_S_MAX)


async def run_command(
    launcher: Launcher, argv: list[str], stdin: IO[bytes], command: Command
) -> CommandResult:
    status, started = None, trio.current_time()
    running, notes = trio.CancelScope(), list[str]()

    async def enforce_limits() -> None:
        notes.append(await launcher.wait_for_excess())
        running.cancel()

    with closing(OutputPipe(command.on_output)) as output:
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(output.read_forever)
                nursery.start_soon(enforce_limits)
                with (
                    running,
                    trio.move_on_after(math.inf if command.timeout_s is None else command.timeout_s),
                ):
                    status = await launcher.execute(argv, stdin, output.writer)
                await launcher.wait_for_exit()
                nursery.cancel_scope.cancel()
        except* OSError as errors:
            hint = "If the system is short of processes or open files, lower --command-jobs."
            raise UserError(f"Cannot run a command: {_first_error(errors)}.", hint=hint) from errors
        finally:
            with trio.move_on_after(EXIT_WAIT_S_MAX, shield=True):
                await launcher.wait_for_exit()
        seconds = trio.current_time() - started
        if running.cancelled_caught:
            return CommandResult(output.finish(), 128 + signal.SIGKILL, notes=tuple(notes), seconds=seconds)
        return CommandResult(output.finish(), status, seconds=seconds)


@dataclass
class _UnconfinedLauncher(Launcher):
    directory: Path
    environment: Mapping[str, str]

    async def execute(self, argv: list[str], stdin: IO[bytes], output: int) -> int:
        self._process = ChildProcess(argv, directory=self.directory, environment=self.environment)
        try:
            return await self._process.run(stdin, output)
        finally:
            if self._process.popen:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.popen.pid, signal.SIGKILL)


async def run_unconfined_command(directory: Path, command: Command, env: Mapping[str, str]) -> CommandResult:
    if "\0" in command.script:
        return CommandResult(NUL_REFUSAL, 126)
    argv = [find_bash(), "-c", command.script, "bash"]
    with open(os.devnull, "rb") as stdin:
        return await run_command(_UnconfinedLauncher(directory, env), argv, stdin, command)


def find_bash() -> str:
    if bash := find_program("bash"):
        return bash
    hint = "Install it, or put it on PATH."
    raise UserError("Cannot find bash, which runs the lanes' commands.", hint=hint)


def _first_error(error: BaseException) -> BaseException:
    return _first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def _in_own_thread(function: Callable[[], T]) -> T:
    # Commands have their own limit, and must not use up the threads that the log needs.
    return await trio.to_thread.run_sync(function, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1))
