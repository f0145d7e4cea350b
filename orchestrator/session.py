"""A session that this process is writing."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import trio

from lanes.files.redaction import Redactor, known_secrets
from lanes.files.tree import Base
from oplog import Op, Preamble, Settings, UserError, ops
from oplog.words import listed
from oplog.writer import Writer, open_log_file
from orchestrator.extensions import addons
from orchestrator.observer import Observer
from orchestrator.record import Record
from orchestrator.state import Job, Lane


class Session:
    """The only way to change the state is to log an op, so there is nothing to lose in a crash."""

    def __init__(self, log: Record, writer: Writer, observer: Observer) -> None:
        self.log = log
        self.project = log.project
        self.state = log.state
        self.contents = log.contents
        self.observer = observer
        self.redact = Redactor()
        self.addons = addons.Addons()
        self._writer = writer
        self._one_question = trio.Lock()
        self._stoppable: dict[str, trio.CancelScope] = {}

    def record(self, op: Op) -> None:
        op = self._writer.append(self._redacted(op), self.state.next_id(op))
        for each in self.project.store.with_origins([op]):
            self.log.fold(each)
        if isinstance(op, ops.Steered) and op.text is None and op.lane in self._stoppable:
            self._stoppable[op.lane].cancel()
        self.observer.on_op(self.log, op)
        for observe in self.addons.observers:
            try:
                observe(op)
            except Exception as error:
                self.observer.on_notice(f"The extension's {observe.__name__} failed on op {op.id}: {error!r}")

    async def unless_stopped(self, lane: Lane, work: Callable[[], Awaitable[ops.Ended]]) -> ops.Ended:
        """How `work` ends the lane, unless the user stops it first, or did before a crash."""
        try:
            with self._stoppable.setdefault(lane.id, trio.CancelScope()):
                if not lane.part.told_to_stop:
                    return await work()
        finally:
            del self._stoppable[lane.id]
        return ops.Ended(lane=lane.id, reason="stopped", detail="The user stopped it.")

    def learn_secrets(self, base: Base, settings: Settings | None = None) -> None:
        self.redact = Redactor(known_secrets(self.project.repository.root, base.files_under, settings))

    def prepare(self, job: Job) -> None:
        """For going on with a logged job: it must have the guards that it began with."""
        self.learn_secrets(job.base, job.settings)
        self.addons = addons.load(None if job.started.audit else self.project.repository.root)
        if lacking := [name for name in job.started.extensions if name not in self.addons.names]:
            message = f"The session ran with extensions that are not in force now: {listed(lacking)}."
            raise UserError(message, hint="Put them back, or run `pi trust` if they are the project's.")

    async def confirm(self, action: str) -> bool:
        """One question at a time, however many lanes have one."""
        async with self._one_question:
            return await self.observer.confirm(action)

    async def sync(self) -> None:
        await self._writer.sync()

    def _redacted(self, op: Op) -> Op:
        """What a model will read is logged as it is sent. Replies and file contents are kept exactly."""
        match op:
            case ops.Performed() if (text := self.redact(op.result.text)) != op.result.text:
                return op.model_copy(update={"result": op.result.model_copy(update={"text": text})})
            case ops.Branched() if op.say:
                return op.model_copy(update={"say": self.redact(op.say)})
            case ops.Prompted() | ops.Steered() if op.text:
                return op.model_copy(update={"text": self.redact(op.text)})
            case ops.Started():
                preamble = op.preamble and Preamble(
                    tools=op.preamble.tools, system=self.redact(op.preamble.system)
                )
                return op.model_copy(
                    update={
                        "goal": self.redact(op.goal),
                        "preamble": preamble,
                        "prompt": op.prompt and self.redact(op.prompt),
                    }
                )
            case ops.Forked() if op.prompt:
                return op.model_copy(update={"prompt": self.redact(op.prompt)})
            case _:
                return op


@contextmanager
def open_session(log: Record, observer: Observer) -> Iterator[Session]:
    """Become the writer of a log and fold the rest of it. For a new session, that is nothing."""
    with log.project.store.in_use(), log.project.store.owning(log.state.id):
        log.catch_up()
        if torn := log.reader.torn_bytes:
            observer.on_notice(f"The log ended in a torn record. Its {torn} bytes are set aside.")
        observer.on_open(log)
        try:
            with open_log_file(log.reader) as medium:
                yield Session(log, Writer(medium, log.reader), observer)
        finally:
            log.running = False
            # What this process wrote is already folded, and must not be read back as news.
            deque(log.reader.lines(), maxlen=0)
