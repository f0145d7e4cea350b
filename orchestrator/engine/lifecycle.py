"""Running a job from wherever its log stands to its end. A new run is a replay of a nearly empty log."""

import errno
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

import trio

from oplog import PiError, Settings, StorageError, UserError, listed, ops
from orchestrator.config.providers import redactor_for
from orchestrator.delivery.working_tree import WorkingTree
from orchestrator.engine.context import JobContext, open_context
from orchestrator.engine.delivering import deliver_checked
from orchestrator.engine.kind import JobKind
from orchestrator.engine.rounds import Engine
from orchestrator.engine.toolsets import Toolset
from orchestrator.extensions.loading import LoadedExtensions, load_extensions
from orchestrator.session import Job
from orchestrator.session.writer import Session


@dataclass(frozen=True)
class JobRunner:
    session: Session
    kind: JobKind[Any]
    extensions: LoadedExtensions

    def __post_init__(self) -> None:
        self.session.listeners = self.extensions.observers

    @classmethod
    def for_logged(cls, session: Session, kind: JobKind[Any], job: Job) -> "JobRunner":
        """Prepare to continue a logged job. It must have the extensions that it began with, which may guard it."""
        root = session.project.repository.root
        extensions = load_extensions(root if kind.policy.trusts_project else None)
        if lacking := [name for name in job.started.extensions if name not in extensions.names]:
            message = f"The session ran with extensions that are not in force now: {listed(lacking)}."
            raise UserError(message, hint="Put them back, or run `pi trust` if they are the project's.")
        return replace(cls.for_delivery(session, kind, job), extensions=extensions)

    @classmethod
    def for_delivery(cls, session: Session, kind: JobKind[Any], job: Job) -> "JobRunner":
        """Prepare to check and deliver a logged job's result. No tool is called, so no extension is needed."""
        repository, blobs = session.project.repository, session.contents.blobs
        session.redact = redactor_for(repository, blobs, job.started.base, job.base.files_under, job.settings)
        return cls(session, kind, LoadedExtensions())

    def open_context(
        self, *, providers: Settings | None = None, interactive: bool = True
    ) -> AbstractAsyncContextManager[JobContext]:
        policy = self.kind.policy if interactive else replace(self.kind.policy, interactive=False)
        return open_context(
            self.session, policy, self.extensions, lambda lane: self.kind.lane_driver(lane).reruns, providers
        )

    async def run(self) -> None:
        session = self.session
        try:
            if session.state.applying:
                async with self.open_context() as context:
                    await deliver_checked(context, WorkingTree(session).finish_interrupted)
            if session.state.job.finished is None:
                session.append(await self._run_until_stopped())
        except BaseException as raised:
            error = _cause(raised)
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                error = StorageError(
                    f"{error.strerror}.", hint="Free some space. Nothing that was logged is lost."
                )
            if isinstance(error, PiError | trio.Cancelled | KeyboardInterrupt):
                with suppress(StorageError):
                    reason = error.message if isinstance(error, PiError) else "Interrupted."
                    session.append(ops.Paused(lane=session.state.parent.id, reason=reason))
            if isinstance(error, PiError):
                raise error from None
            raise
        finally:
            with trio.CancelScope(shield=True), suppress(StorageError):
                await session.sync()
            self.kind.after_run(session.record)

    async def compact_parent(self, settings: Settings) -> None:
        """Summarise the parent's history between jobs, with the model that `settings` name."""
        parent = self.session.state.parent
        if not parent.dialogue.compactable:
            raise UserError("There is nothing to compact.", hint="The history is already a summary.")
        if parent.dialogue.pending:
            self.session.append(ops.Prompted(lane=parent.id, text="The user interrupted you."))
        async with self.open_context(providers=settings) as context:
            with context.pauser.scope:
                if failure := await context.compactor.compact(parent, parent.model(settings), None):
                    raise UserError(failure.detail)
        if context.pauser.requested:
            raise UserError(context.pauser.requested.reason)

    async def _run_until_stopped(self) -> ops.Paused | ops.Finished:
        session, parent = self.session, self.session.state.parent
        async with self.open_context() as context:
            async with trio.open_nursery() as listening:
                listening.start_soon(session.world.listen, session.record.directory, session.accept_steering)
                if parent.ending is None:
                    with context.pauser.scope:
                        await self._run_parent(context)
                listening.cancel_scope.cancel()
            if (pause := context.pauser.requested) is None:
                await session.sync()
                return await self.kind.finish(context)
        if pause.misconfigured:
            raise UserError(pause.reason)
        return ops.Paused(lane=parent.id, reason=pause.reason, remedy=pause.remedy)

    async def _run_parent(self, context: JobContext) -> None:
        session, parent = self.session, self.session.state.parent
        async with trio.open_nursery() as nursery, AsyncExitStack() as toolsets:
            engine = Engine(context, self.kind.lane_driver, nursery)
            for toolset in (*self.kind.toolsets, Toolset.of(*self.extensions.tools)):
                context.add_tools(await toolsets.enter_async_context(toolset.open(engine)))
            if session.state.job.started.changes:
                await context.agent.tools.hooks.after_changes()
            if parent.round is None:
                context.checks.begin_baseline(nursery)
            while parent.ending is None:
                session.append(await self._next_op(engine))
            nursery.cancel_scope.cancel()

    async def _next_op(self, engine: Engine) -> ops.Prompted | ops.Planned | ops.Ended:
        context, parent = engine.context, self.session.state.parent
        if parent.round and not parent.dialogue.pending:
            # No `fanout` call is waiting for this round, so its digest becomes a prompt.
            return ops.Prompted(lane=parent.id, cause="round", text=await engine.run_round(parent))
        if driver := self.kind.parent_driver(self.session.state.job):
            return await driver.work(context, parent)
        return await self.kind.next_round(context) or await context.checks.ending(parent)


def _cause(error: BaseException) -> BaseException:
    """Unwrap what a nursery raised. Of several errors, prefer a bug, which must not be lost."""
    if not isinstance(error, BaseExceptionGroup):
        return error
    causes = [_cause(inner) for inner in error.exceptions]
    return min(causes, key=lambda cause: (isinstance(cause, trio.Cancelled), isinstance(cause, PiError)))
