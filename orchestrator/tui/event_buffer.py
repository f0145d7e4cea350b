"""The event buffer observes the engine on its thread, and keeps the events as values for the screen to fetch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import trio

from oplog import Change, Op
from orchestrator.api import Observer, SessionRecord
from orchestrator.api.conversation import Conversation
from orchestrator.tui.entries import Question
from orchestrator.tui.status import Status

CHECK_BYTES_MAX = 4096


@dataclass(frozen=True)
class Update:
    status: Status
    events: Sequence[Op | str]
    """An event is an op, or the text of a notice."""
    streamed: dict[str, str]
    """This maps a lane's ID to the text that its reply has gained after those events."""
    question: Question | None
    check_output: str


class EventBuffer(Observer):
    def __init__(self) -> None:
        self._events: list[Op | str] = []
        self._ops_seen = Counter[str]()
        self._streamed: dict[str, str] = {}
        self._check_output = b""
        self._question: Question | None = None
        self._answered, self._agreed = trio.Event(), False
        self._question_lock = trio.Lock()
        self._accepts_changes = False

    def take(self, conversation: Conversation) -> Update:
        """Return all that has happened since the last call."""
        events, streamed, self._events, self._streamed = self._events, self._streamed, [], {}
        status = Status.of(conversation, accepts_changes=self._accepts_changes)
        return Update(status, events, streamed, self._question, self._check_output.decode(errors="replace"))

    def answer(self, question: Question, *, agreed: bool, to_all: bool) -> None:
        """An answer counts only if the question that the user saw is still the open one."""
        if question is self._question:
            self._accepts_changes |= to_all
            self._question, self._agreed = None, agreed
            self._answered.set()

    def on_open(self, record: SessionRecord) -> None:
        """Buffer the ops that were missed, since another process may have begun or continued the session."""
        missed = [op for lane in record.state.lanes.values() for op in lane.log[self._ops_seen[lane.id] :]]
        self._ops_seen.update(op.lane for op in missed)
        self._events += sorted(missed, key=lambda op: (op.at, op.seq))

    def on_op(self, record: SessionRecord, op: Op) -> None:
        self._ops_seen[op.lane] += 1
        self._events.append(op)
        if op.kind not in ("steered", "reserved"):
            self._streamed.pop(op.lane, None)
        if op.kind in ("checked", "paused"):
            self._check_output = b""

    def on_text(self, lane: str, text: str) -> None:
        self._streamed[lane] = self._streamed.get(lane, "") + text

    def on_check_output(self, output: bytes) -> None:
        self._check_output = (self._check_output + output)[-CHECK_BYTES_MAX:]

    def on_notice(self, text: str) -> None:
        self._events.append(text)

    async def confirm_plan(self, description: str) -> bool:
        return await self._ask(Question("Run this plan? [y/n]", description))

    async def confirm(self, action: str) -> bool:
        return await self._ask(Question("Allow it? [y/n]", action))

    async def confirm_changes(self, record: SessionRecord, changes: Sequence[Change]) -> bool:
        question = Question("Make this change? [y/n/a]", changes=tuple(changes))
        return self._accepts_changes or await self._ask(question)

    async def _ask(self, question: Question) -> bool:
        async with self._question_lock:
            self._question, self._answered = question, trio.Event()
            try:
                await self._answered.wait()
            finally:
                self._question = None
            return self._agreed
