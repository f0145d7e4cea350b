"""Replies in the Chat Completions protocol, as servers really stream them."""

from dataclasses import dataclass, field

import orjson

from lanes.models.assembly import Assembly, Json, Stop, broken_off, is_json_object, openai_tally
from lanes.models.interface import Request
from oplog import Reply

_CUT_OFF: dict[str, Stop] = {"length": "length", "model_length": "length", "content_filter": "refusal"}
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")


class ChatAssembly(Assembly):
    def __init__(self, request: Request, *, turn: int, output_max: int | None) -> None:
        super().__init__(request, turn=turn, output_max=output_max)
        self._text: list[str] = []
        self._reasoning = _Reasoning()
        self._pieces = _Calls()
        self._refused = False
        self._finish = ""

    def close(self) -> Reply:
        # `[DONE]` proves nothing: a gateway may send it although the server behind it broke off.
        if not self._finish or self._finish in _BROKEN_OFF:
            raise broken_off()
        drafts = [draft for draft in self._pieces.drafts if draft.name or any(draft.arguments)]
        calls = self._calls((draft.id, draft.name, "".join(draft.arguments)) for draft in drafts)
        # Whatever else came with a call goes back with it, such as Gemini's signatures.
        extras = {call.id: draft.extras for call, draft in zip(calls, drafts, strict=True) if draft.extras}
        native = self._reasoning.native() | ({"call_extras": extras} if extras else {})
        stop: Stop = "refusal" if self._refused else _CUT_OFF.get(self._finish, "end")
        return self._reply(stop, "".join(self._text), "".join(self._reasoning.pieces), calls, native)

    def _take(self, event: Json) -> None:
        if usage := event.get("usage"):
            self.tally = openai_tally(usage, "prompt_tokens", "completion_tokens")
        if not event.get("choices"):
            return
        self.begun = True
        choice, *_ = event["choices"]
        self._finish = str(choice.get("finish_reason") or self._finish)
        delta = choice.get("delta") or {}
        self._receive(self._reasoning.take(delta))
        for piece in delta.get("tool_calls") or ():
            self._receive(self._pieces.take(piece))
        self._refused |= bool(delta.get("refusal"))
        text = (delta.get("content") or "") + (delta.get("refusal") or "")
        self._text.append(self._receive(text, shown=True))


class _Reasoning:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._field = ""
        self._details: list[Json] = []

    def take(self, delta: Json) -> str:
        """Returns the text that it adds."""
        for piece in delta.get("reasoning_details") or ():
            self._take_detail(piece)
        # Some servers send the same text under both names. An empty one counts: DeepSeek wants it back.
        for name in ("reasoning_content", "reasoning"):
            if text := delta.get(name):
                self._field = name
                self.pieces.append(text)
                return self.pieces[-1]
            if text is not None:
                self._field = self._field or name
        return ""

    def native(self) -> Json:
        parts = {"reasoning_field": self._field, "reasoning_details": self._details}
        return {name: part for name, part in parts.items() if part}

    def _take_detail(self, piece: Json) -> None:
        """A block of text streams in pieces, but its signature covers the whole."""
        body = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
        last = self._details[-1] if self._details else {}
        alike = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        # Blocks may all have index 0, so text after a signature begins the next.
        if body and alike and not (last.get("signature") and piece.get(body)):
            joined = (last.get(body) or "") + (piece.get(body) or "")
            last |= {key: value for key, value in piece.items() if value} | {body: joined}
        else:
            self._details.append(piece)


@dataclass(slots=True)
class _Draft:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: Json = field(default_factory=dict)


class _Calls:
    """Servers omit or repeat a call's `index`, `id` and `name`, so none alone says where a piece belongs."""

    def __init__(self) -> None:
        self.drafts: list[_Draft] = []
        self._by_index: dict[int | None, _Draft] = {}
        self._by_id: dict[tuple[int | None, str], _Draft] = {}

    def take(self, piece: Json) -> str:
        """Returns the arguments that it adds."""
        function = piece.get("function") or {}
        index, call_id, name = piece.get("index"), str(piece.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else orjson.dumps(arguments).decode()
        draft = self._by_id.get((index, call_id)) or self._by_index.get(index)
        if draft is None or _begins_another(draft, call_id, name, arguments):
            draft = _Draft()
            self.drafts.append(draft)
        self._by_index[index] = self._by_index[None] = draft
        if call_id:
            self._by_id[index, call_id] = self._by_id[None, call_id] = draft
        draft.id, draft.name = draft.id or call_id, draft.name or name
        draft.arguments.append(arguments)
        draft.extras |= {key: piece[key] for key in piece if key not in ("index", "id", "type", "function")}
        return arguments


def _begins_another(draft: _Draft, call_id: str, name: str, arguments: str) -> bool:
    if not (name and draft.name):
        return False
    if name != draft.name or (call_id and draft.id and call_id != draft.id):
        return True
    return arguments.startswith("{") and is_json_object("".join(draft.arguments))
