"""Working with one agent, turn by turn. Each turn is a job over a fresh snapshot, and is applied as it goes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import trio

from oplog import Change, Op, UserError, listed, ops
from orchestrator.config.settings import amend, continued, load_settings
from orchestrator.delivery.working_tree import WorkingTree
from orchestrator.engine import JobRequest, JobRunner, prompts, require_model
from orchestrator.jobs.kinds import guards_of
from orchestrator.jobs.resume import runner_for
from orchestrator.jobs.start import start_job
from orchestrator.session import Observer, Project, SessionRecord
from orchestrator.session.writer import Session, open_session
from orchestrator.views import Result


class Conversation:
    """Make one call at a time. Cancelling a turn interrupts it, and the next turn goes on from there."""

    def __init__(
        self, directory: Path | str = ".", *, observer: Observer, keep_history: bool = False, **settings: Any
    ) -> None:
        self.project = Project(directory)
        self.record: SessionRecord | None = self.project.read() if keep_history else None
        self.settings = load_settings(self.project.repository.root, settings, observer.on_notice)
        if self.record:
            self.settings = continued(
                self.settings, guards_of(self.record.state.job), settings, observer.on_notice
            )
        self._observer = observer
        self._running: Session | None = None

    async def say(self, text: str) -> Result:
        # The user's own files change as the turn goes on, so by default they are asked first.
        return await self._take_turn("chat", text, self.settings.mode or "confirm")

    async def fanout(self, goal: str) -> Result:
        return await self._take_turn("fanout", goal, self.settings.mode)

    def steer(self, text: str) -> bool:
        """Send `text` to the running turn. Return false if no turn is running any more."""
        session = self._running
        if session is None or session.state.parent.ending:
            return False
        session.append(ops.Steered(lane=session.state.parent.id, request="typed", text=text))
        return True

    async def undo_last(self) -> tuple[Change, ...]:
        """Take back the newest change to the user's files that is not yet undone, and return what was written."""
        async with self._opened() as runner:
            session = runner.session
            applies = (applied for job in session.state.jobs for applied in job.applies)
            standing = [applied for applied in applies if applied.writes and not applied.undo]
            if not standing:
                raise UserError(
                    "There is nothing to undo.", hint="No change of this conversation is in your files."
                )
            writes = await WorkingTree(session).revert(standing[-1:])
            told = prompts.undone(listed([change.path for change in standing[-1].changes]))
            session.append(ops.Prompted(lane=session.state.parent.id, text=told))
        return writes

    def points(self) -> list[Op]:
        """List the ops that `rewind` can go to, oldest first."""
        if self.record is None:
            return []
        state = self.record.state
        return [op for op in state.parent.log if op.id in state.checkpoints and _is_resumable(op)]

    async def rewind(self, op_id: str) -> tuple[Change, ...]:
        """Put the history and the files back as they were just after an op. The user's own edits are kept."""
        async with self._opened() as runner:
            session = runner.session
            log = session.state.parent.log
            place = next((index for index, op in enumerate(log) if op.id == op_id), None)
            if place is None or op_id not in session.state.checkpoints:
                raise UserError(
                    f"This conversation has no op {op_id} to go to.", hint="Choose one from /tree."
                )
            later = log[place + 1 :]
            # The apply that directly follows the op holds the op's own changes, so it must not be reverted.
            following = next(
                (
                    index
                    for index, op in enumerate(later)
                    if op.id in session.state.checkpoints or (isinstance(op, ops.Applying) and op.undo)
                ),
                len(later),
            )
            writes = await WorkingTree(session).revert(
                [op for op in later[following:] if isinstance(op, ops.Applying)]
            )
            session.append(ops.Rewound(lane=session.state.parent.id, to=op_id))
        return writes

    async def compact(self) -> None:
        require_model(self.settings)
        async with self._opened() as runner:
            await runner.compact_parent(self.settings)

    def use_model(self, name: str) -> None:
        settings = amend(self.settings, {"model": name.strip()})
        require_model(settings)
        self.settings = settings

    def new(self) -> None:
        self.record = None

    async def _take_turn(self, kind: str, goal: str, mode: str | None) -> Result:
        settings = self.settings.model_copy(update={"mode": mode})
        request = JobRequest(
            project=self.project,
            goal=goal,
            settings=settings,
            options=None,
            record=self.record,
            carry_over=True,
        )
        async with start_job(kind, request, self._observer) as runner:
            self.record, self._running = runner.session.record, runner.session
            try:
                await runner.run()
            finally:
                self._running = None
        return Result.of(runner.session.record)

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[JobRunner]:
        if self.record is None:
            raise UserError("The conversation has not begun.", hint="Say something first.")
        with open_session(self.record, self._observer) as session:
            runner = runner_for(session)
            try:
                await WorkingTree(session, asked=True).finish_interrupted()
                yield runner
            finally:
                with trio.CancelScope(shield=True):
                    await session.sync()


def _is_resumable(op: Op) -> bool:
    """A conversation cannot go on from between a tool call and its result."""
    return not (isinstance(op, ops.Replied) and op.reply.calls)
