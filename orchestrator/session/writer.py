"""A session that this process is writing."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager

import trio

from lanes.files import Redactor
from oplog import Op, Preamble, ops
from oplog.writer import Writer
from orchestrator.session.lane import Lane
from orchestrator.session.observer import Observer
from orchestrator.session.record import SessionRecord
from orchestrator.session.world import REAL_WORLD, World


class Session:
    """The only way to change the state is to log an op, so there is nothing to lose in a crash."""

    def __init__(
        self, record: SessionRecord, writer: Writer, observer: Observer, world: World = REAL_WORLD
    ) -> None:
        self.record = record
        self.project = record.project
        self.state = record.state
        self.contents = record.contents
        self.observer = observer
        self.world = world
        self.redact = Redactor()
        self.listeners: Sequence[Callable[[Op], None]] = ()
        """Extensions registered these functions, to see each op as it is logged."""
        self._writer = writer
        self._one_question = trio.Lock()
        self._stoppable: dict[str, trio.CancelScope] = {}

    def append(self, op: Op) -> None:
        op = self._writer.append(self._redacted(op), self.state.next_id(op))
        for each in self.project.store.with_origins([op]):
            self.record.fold(each)
        if isinstance(op, ops.Steered) and op.text is None and op.lane in self._stoppable:
            self._stoppable[op.lane].cancel()
        self.observer.on_op(self.record, op)
        for listener in self.listeners:
            try:
                listener(op)
            except Exception as error:
                self.observer.on_notice(
                    f"The extension's {listener.__name__} failed on op {op.id}: {error!r}"
                )

    async def sync(self) -> None:
        await self._writer.sync()

    async def accept_steering(self, request: ops.Steered) -> None:
        # A crash may have come between logging a request and deleting its file.
        logged = self.state.lanes[request.lane].log
        if not any(isinstance(op, ops.Steered) and op.request == request.request for op in logged):
            self.append(request)
        await self.sync()

    async def unless_stopped(self, lane: Lane, work: Callable[[], Awaitable[ops.Ended]]) -> ops.Ended:
        """Run `work` and return its ending, unless the user stops the lane first or did so before a crash."""
        try:
            with self._stoppable.setdefault(lane.id, trio.CancelScope()):
                if not lane.attempt.told_to_stop:
                    return await work()
        finally:
            del self._stoppable[lane.id]
        return ops.Ended(lane=lane.id, reason="stopped", detail="The user stopped it.")

    async def confirm(self, action: str) -> bool:
        """Ask the user one question at a time, however many lanes have one."""
        async with self._one_question:
            return await self.observer.confirm(action)

    def _redacted(self, op: Op) -> Op:
        """Redact what a model will read, so that it is logged as it is sent. Replies and files stay exact."""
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
                prompt = op.prompt and self.redact(op.prompt)
                return op.model_copy(
                    update={"goal": self.redact(op.goal), "preamble": preamble, "prompt": prompt}
                )
            case ops.Forked() if op.prompt:
                return op.model_copy(update={"prompt": self.redact(op.prompt)})
            case _:
                return op


@contextmanager
def open_session(record: SessionRecord, observer: Observer, world: World = REAL_WORLD) -> Iterator[Session]:
    """Become the only writer of a session, after folding whatever `record` has not read yet."""
    with record.project.store.in_use(), record.project.store.owning(record.state.id):
        record.catch_up()
        if torn := record.reader.torn_bytes:
            observer.on_notice(f"The log ended in a torn record. Its {torn} bytes are set aside.")
        observer.on_open(record)
        try:
            with world.open_log(record.reader) as sink:
                yield Session(record, Writer(sink, record.reader, world.now), observer, world)
        finally:
            record.running = False
            # The ops that this process wrote are already folded, so the reader must skip them.
            deque(record.reader.lines(), maxlen=0)
