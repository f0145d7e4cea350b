"""Writing a tree of histories as one lane's ops."""

import json
from collections.abc import Iterator
from typing import Any

from lanes.files import PLACEHOLDER, SecretFiles
from oplog import Op, Prompt, ToolCall, Usage, ops, storable
from orchestrator.session.writer import Session
from orchestrator.upkeep.importing.histories import Exchange, Turn
from orchestrator.upkeep.importing.messages import Failure
from orchestrator.upkeep.importing.session_file import Summary


class Scribe:
    """Logs what histories share only once. Nothing has a usage: it was not paid from this session's budget."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lane = session.state.parent
        self._secret_files = SecretFiles(session.state.job.settings.sandbox.expose)
        self._start = self._at = session.state.last_op
        self._after: dict[tuple[str, Turn], str] = {}
        """The op at which a turn ended, by the turn and the op that it followed."""

    def write(self, history: list[Turn]) -> None:
        """Leave the lane with this history."""
        place = self._start
        for turn in history:
            if (place, turn) not in self._after:
                self._after[place, turn] = self._write_turn(place, turn)
            place = self._after[place, turn]
        self._go_to(place)

    def _write_turn(self, place: str, turn: Turn) -> str:
        # A compaction replaces any history, but keeps the prompts at its end.
        if not isinstance(turn, Summary) or isinstance(self._lane.dialogue.history.last, Prompt):
            self._go_to(place)
        for op in self._ops(turn):
            self._session.append(op)
        if not isinstance(turn, Failure):
            self._at = self._session.state.last_op
        return self._at

    def _go_to(self, place: str) -> None:
        if place != self._at:
            self._session.append(ops.Rewound(lane=self._lane.id, to=place))
            self._at = place

    def _ops(self, turn: Turn) -> Iterator[Op]:
        lane = self._lane.id
        match turn:
            case Summary():
                yield ops.Compacted(lane=lane, summary=self._redacted(turn.summary))
            case Prompt():
                yield ops.Prompted(lane=lane, cause="user", text=turn.text)
            case Failure():
                yield ops.Faulted(lane=lane, fault=self._redacted(turn.text), usage=Usage())
            case Exchange():
                yield from self._exchange(turn)

    def _exchange(self, exchange: Exchange) -> Iterator[Op]:
        """Our own replies are logged exactly. These are redacted, as their model was shown everything."""
        reply, lane = exchange.reply, self._lane.id
        fields = {
            "text": self._redacted(reply.text),
            "reasoning": self._redacted(reply.reasoning),
            "calls": tuple(map(self._redacted_call, reply.calls)),
        }
        yield ops.Replied(lane=lane, reply=reply.model_copy(update=fields), usage=Usage())
        for call, result in zip(reply.calls, exchange.results, strict=True):
            shown = result.model_copy(update={"text": PLACEHOLDER}) if self._secret_path(call) else result
            # Not the bare name, or verifying would run it again and expect its changes in the log.
            yield ops.Performed(lane=lane, tool=f"imported {call.name}", result=shown)

    def _redacted_call(self, call: ToolCall) -> ToolCall:
        arguments = json.loads(call.arguments)
        if path := self._secret_path(call):
            arguments = dict.fromkeys(arguments, PLACEHOLDER) | {"path": path}
        text = json.dumps(self._redacted(arguments), ensure_ascii=False, separators=(",", ":"))
        return call.model_copy(update={"arguments": text})

    def _secret_path(self, call: ToolCall) -> str | None:
        match json.loads(call.arguments):
            case {"path": str(path)} if self._secret_files.hides(path):
                return path
        return None

    def _redacted(self, value: Any) -> Any:
        """String by string, since JSON's escapes would disguise a secret."""
        match value:
            case str():
                return storable(self._session.redact(value))
            case list():
                return [self._redacted(item) for item in value]
            case dict():
                return {self._redacted(key): self._redacted(item) for key, item in value.items()}
            case _:
                return value
