"""A session that this process is writing."""

from collections.abc import Iterator
from contextlib import contextmanager

from lanes.redaction import Redactor, known_secrets
from lanes.tree import Base
from oplog import Op, ops
from oplog.writer import Writer, open_log_file
from orchestrator.observer import Observer
from orchestrator.record import Record


class Session:
    """The only way to change the state is to log an op, so there is nothing to lose in a crash."""

    def __init__(self, log: Record, writer: Writer, observer: Observer) -> None:
        self.log = log
        self.project = log.project
        self.state = log.state
        self.contents = log.contents
        self.observer = observer
        self.redact = Redactor()
        self._writer = writer

    def record(self, op: Op) -> None:
        op = self._writer.append(self._redacted(op), self.state.next_id(op))
        for each in self.project.store.with_origins([op]):
            self.log.fold(each)
        self.observer.on_op(self.log, op)

    def learn_secrets(self, base: Base) -> None:
        self.redact = Redactor(known_secrets(self.project.repository.root, base.files_under))

    async def sync(self) -> None:
        await self._writer.sync()

    def _redacted(self, op: Op) -> Op:
        """What a model will read is logged as it is sent. Replies and file contents are kept exactly."""
        match op:
            case ops.Performed() if (text := self.redact(op.result.text)) != op.result.text:
                return op.model_copy(update={"result": op.result.model_copy(update={"text": text})})
            case ops.Branched() if op.say:
                return op.model_copy(update={"say": self.redact(op.say)})
            case ops.Prompted():
                return op.model_copy(update={"text": self.redact(op.text)})
            case ops.Started() | ops.Forked() if op.prompt:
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
