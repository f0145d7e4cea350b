"""The history writer logs a tree of histories as one lane's ops."""

import json
from collections.abc import Iterator

from lanes.files import PLACEHOLDER, SecretFiles
from oplog import Op, Prompt, ToolCall, Usage, ops, storable
from orchestrator.session.writer import Session
from orchestrator.upkeep.importing.histories import Exchange, Turn
from orchestrator.upkeep.importing.messages import FailedReply
from orchestrator.upkeep.importing.session_file import Summary
from orchestrator.views.transcript import names_secret_file, redact_arguments


class HistoryWriter:
    """Turns that histories share are logged once. No op has a usage, since this session's budget did not pay for it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lane = session.state.parent
        self._secret_files = SecretFiles(session.state.job.settings.sandbox.expose)
        self._start = self._current = session.state.last_op
        self._turn_ends: dict[tuple[str, Turn], str] = {}
        """This maps an op's ID and the turn that followed it to the ID of that turn's last op."""

    def write(self, history: list[Turn]) -> None:
        """Log the turns that are new, and leave the lane at the end of `history`."""
        op_id = self._start
        for turn in history:
            if (op_id, turn) not in self._turn_ends:
                self._turn_ends[op_id, turn] = self._write_turn(op_id, turn)
            op_id = self._turn_ends[op_id, turn]
        self._rewind_to(op_id)

    def _write_turn(self, op_id: str, turn: Turn) -> str:
        # A compaction replaces any history, so it needs no rewind, unless there are prompts at the end, which it keeps.
        if not isinstance(turn, Summary) or isinstance(self._lane.dialogue.history.last, Prompt):
            self._rewind_to(op_id)
        for op in self._ops(turn):
            self._session.append(op)
        if not isinstance(turn, FailedReply):
            self._current = self._session.state.last_op
        return self._current

    def _rewind_to(self, op_id: str) -> None:
        if op_id != self._current:
            self._session.append(ops.Rewound(lane=self._lane.id, to=op_id))
            self._current = op_id

    def _ops(self, turn: Turn) -> Iterator[Op]:
        lane = self._lane.id
        match turn:
            case Summary():
                yield ops.Compacted(lane=lane, summary=self._redacted(turn.summary))
            case Prompt():
                yield ops.Prompted(lane=lane, cause="user", text=turn.text)
            case FailedReply():
                yield ops.Faulted(lane=lane, fault=self._redacted(turn.text), usage=Usage())
            case Exchange():
                yield from self._exchange(turn)

    def _exchange(self, exchange: Exchange) -> Iterator[Op]:
        """Imported replies are redacted, unlike our own, because their model was shown every secret."""
        reply, lane = exchange.reply, self._lane.id
        fields = {
            "text": self._redacted(reply.text),
            "reasoning": self._redacted(reply.reasoning),
            "calls": tuple(map(self._redacted_call, reply.calls)),
        }
        yield ops.Replied(lane=lane, reply=reply.model_copy(update=fields), usage=Usage())
        for call, result in zip(reply.calls, exchange.results, strict=True):
            if names_secret_file(json.loads(call.arguments), self._secret_files):
                result = result.model_copy(update={"text": PLACEHOLDER})
            # Under the tool's bare name, verification would run the call again and expect its changes in the log.
            yield ops.Performed(lane=lane, tool=f"imported {call.name}", result=result)

    def _redacted_call(self, call: ToolCall) -> ToolCall:
        arguments = redact_arguments(json.loads(call.arguments), self._redacted, self._secret_files)
        text = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
        return call.model_copy(update={"arguments": text})

    def _redacted(self, text: str) -> str:
        return storable(self._session.redact(text))
