"""Working with one agent, turn by turn. Each turn is a job over a fresh snapshot, and is applied as it goes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Literal

import trio

from oplog import Change, Op, UserError, ops
from oplog.words import listed
from orchestrator import apply, config, jobs, prompts
from orchestrator.budget import require_model
from orchestrator.conduct import compact, conduct
from orchestrator.observer import Observer
from orchestrator.record import Project, Record
from orchestrator.result import Result
from orchestrator.session import Session, open_session


class Conversation:
    """One call at a time. Cancelling a turn interrupts it, and the next goes on from there."""

    def __init__(
        self, directory: Path | str = ".", *, observer: Observer, keep_history: bool = False, **settings: Any
    ) -> None:
        self.project = Project(directory)
        self.record: Record | None = self.project.read() if keep_history else None
        self.settings = config.load(self.project.repository.root, settings, observer.on_notice)
        if self.record and not self.settings.model:
            self.settings = self.settings.model_copy(update={"model": self.record.state.job.settings.model})
        self._observer = observer
        self._running: Session | None = None

    async def say(self, text: str) -> Result:
        return await self._take_turn("chat", text)

    async def fanout(self, goal: str) -> Result:
        return await self._take_turn("fanout", goal)

    def steer(self, text: str) -> bool:
        """Whether a turn was still running, and will hear it."""
        session = self._running
        if session is None or session.state.parent.ending:
            return False
        session.record(ops.Steered(lane=session.state.parent.id, request="typed", text=text))
        return True

    async def undo_last(self) -> tuple[Change, ...]:
        """Take back the newest change to the user's files that stands. Returns what was written."""
        async with self._opened() as session:
            standing = [
                applied
                for job in session.state.jobs
                for applied in job.applies
                if applied.writes and not applied.undo
            ]
            if not standing:
                raise UserError(
                    "There is nothing to undo.", hint="No change of this conversation is in your files."
                )
            writes = await apply.take_back(session, standing[-1:])
            told = prompts.undone(listed([change.path for change in standing[-1].changes]))
            session.record(ops.Prompted(lane=session.state.parent.id, text=told))
        return writes

    def points(self) -> list[Op]:
        """The ops that `rewind` can go to, oldest first."""
        parent = self.record.state.parent if self.record else None
        return [op for op in parent.log if op.id in parent.moments and _is_a_place(op)] if parent else []

    async def rewind(self, op_id: str) -> tuple[Change, ...]:
        """Go to just after an op: the history, and the files apart from the user's own edits."""
        async with self._opened() as session:
            log = session.state.parent.log
            place = next((index for index, op in enumerate(log) if op.id == op_id), None)
            if place is None or op_id not in session.state.parent.moments:
                raise UserError(
                    f"This conversation has no op {op_id} to go to.", hint="Choose one from /tree."
                )
            later = log[place + 1 :]
            # An op's own changes reach the files just after it, and the files after that op are wanted.
            following = next(
                (
                    index
                    for index, op in enumerate(later)
                    if op.id in session.state.parent.moments or (isinstance(op, ops.Applying) and op.undo)
                ),
                len(later),
            )
            writes = await apply.take_back(
                session, [op for op in later[following:] if isinstance(op, ops.Applying)]
            )
            session.record(ops.Rewound(lane=session.state.parent.id, to=op_id))
        return writes

    async def compact(self) -> None:
        require_model(self.settings)
        async with self._opened() as session:
            await compact(session, self.settings)

    def use_model(self, name: str) -> None:
        settings = config.amend(self.settings, {"model": name.strip()})
        require_model(settings)
        self.settings = settings

    def new(self) -> None:
        self.record = None

    async def _take_turn(self, job: Literal["chat", "fanout"], goal: str) -> Result:
        # Here the user is watching their own files change, so by default they are asked.
        mode = self.settings.mode or ("confirm" if job == "chat" else None)
        order = jobs.Order(
            job=job,
            goal=goal,
            settings=self.settings.model_copy(update={"mode": mode}),
            record=self.record,
            carry=True,
        )
        with self.project.store.in_use():
            async with jobs.begin(self.project, order, self._observer) as session:
                self.record, self._running = session.log, session
                try:
                    await conduct(session)
                finally:
                    self._running = None
        return Result.of(session.log)

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[Session]:
        if self.record is None:
            raise UserError("The conversation has not begun.", hint="Say something first.")
        with open_session(self.record, self._observer) as session:
            session.prepare(session.state.job)
            try:
                await apply.finish_interrupted(session)
                yield session
            finally:
                with trio.CancelScope(shield=True):
                    await session.sync()


def _is_a_place(op: Op) -> bool:
    """Between a call and its result there is nowhere to go on from."""
    return not (isinstance(op, ops.Replied) and op.reply.calls)
