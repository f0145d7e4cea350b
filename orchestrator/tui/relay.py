"""Listens on the engine's thread, and keeps what it hears as values for the screen to fetch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import trio

from oplog import Change, Op
from orchestrator.api import Observer, SessionRecord
from orchestrator.api.conversation import Conversation
from orchestrator.tui.entries import Note, Question
from orchestrator.tui.status import Status

CHECK_BYTES_MAX = 4096


@dataclass(frozen=True)
class Update:
    status: Status
    events: Sequence[Op | Note]
    streamed: dict[str, str]
    """By lane: what its reply has grown by, after those events."""
    question: Question | None
    check_output: str


@dataclass
class _Asking:
    question: Question
    answered: trio.Event = field(default_factory=trio.Event)
    agreed: bool = False


class Relay(Observer):
    def __init__(self) -> None:
        self._events: list[Op | Note] = []
        self._ops_heard = Counter[str]()
        self._streamed: dict[str, str] = {}
        self._check_output = b""
        self._asking: _Asking | None = None
        self._one_question = trio.Lock()
        self._accepts_changes = False

    def take(self, conversation: Conversation) -> Update:
        """All that has happened since the last time."""
        events, streamed, self._events, self._streamed = self._events, self._streamed, [], {}
        return Update(
            Status.of(conversation, accepts_changes=self._accepts_changes),
            events,
            streamed,
            self._asking.question if self._asking and not self._asking.answered.is_set() else None,
            self._check_output.decode(errors="replace"),
        )

    def answer(self, question: Question, *, agreed: bool, from_now_on: bool) -> None:
        """It counts only for the very question that the user saw."""
        if self._asking and self._asking.question is question and not self._asking.answered.is_set():
            self._accepts_changes |= from_now_on
            self._asking.agreed = agreed
            self._asking.answered.set()

    def on_open(self, record: SessionRecord) -> None:
        """The session may have begun, or gone on, in another process."""
        missed = [op for lane in record.state.lanes.values() for op in lane.log[self._ops_heard[lane.id] :]]
        self._ops_heard.update(op.lane for op in missed)
        self._events += sorted(missed, key=lambda op: (op.at, op.seq))

    def on_op(self, record: SessionRecord, op: Op) -> None:
        self._ops_heard[op.lane] += 1
        self._events.append(op)
        if op.kind != "steered":
            self._streamed.pop(op.lane, None)
        if op.kind in ("checked", "paused"):
            self._check_output = b""

    def on_text(self, lane: str, text: str) -> None:
        self._streamed[lane] = self._streamed.get(lane, "") + text

    def on_check_output(self, output: bytes) -> None:
        self._check_output = (self._check_output + output)[-CHECK_BYTES_MAX:]

    def on_notice(self, text: str) -> None:
        self._events.append(Note(text, "yellow"))

    async def confirm_plan(self, description: str) -> bool:
        return await self._ask(Question("Run this plan? [y/n]", description))

    async def confirm(self, action: str) -> bool:
        return await self._ask(Question("Allow it? [y/n]", action))

    async def confirm_changes(self, record: SessionRecord, changes: Sequence[Change]) -> bool:
        question = Question("Make this change? [y/n/a]", changes=tuple(changes))
        return self._accepts_changes or await self._ask(question)

    async def _ask(self, question: Question) -> bool:
        async with self._one_question:
            self._asking = asking = _Asking(question)
            try:
                await asking.answered.wait()
            finally:
                self._asking = None
        return asking.agreed
