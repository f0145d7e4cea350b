"""This module parses Chat Completions streams, including the ways in which real servers depart from the protocol."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import orjson

from lanes.models.errors import incomplete_stream_error
from lanes.models.interface import Request
from lanes.models.stream_parser import Json, Stop, StreamParser, is_json_object, parse_openai_usage
from oplog import Reply

_EARLY_STOPS: dict[str, Stop] = {"length": "length", "model_length": "length", "content_filter": "refusal"}
_ABORTED = ("error", "abort", "insufficient_system_resource")


class ChatStreamParser(StreamParser):
    def __init__(self, request: Request, *, id_seed: int, output_max: int | None) -> None:
        super().__init__(request, id_seed=id_seed, output_max=output_max)
        self._text: list[str] = []
        self._reasoning = _ReasoningBuffer(self._record_part)
        self._tool_calls = _ToolCallBuffer(self._record_part)
        self._refused = False
        self._finish_reason = ""

    def close(self) -> Reply:
        # `[DONE]` proves nothing: a gateway may send it even though the server behind it stopped in mid-reply.
        if not self._finish_reason or self._finish_reason in _ABORTED:
            raise incomplete_stream_error()
        drafts = [draft for draft in self._tool_calls.drafts if draft.name or any(draft.arguments)]
        calls = self._build_calls((draft.id, draft.name, "".join(draft.arguments)) for draft in drafts)
        # A call's extra fields, such as Gemini's signatures, are kept so that later requests can send them back.
        extras = {call.id: draft.extras for call, draft in zip(calls, drafts, strict=True) if draft.extras}
        native = self._reasoning.native() | ({"call_extras": extras} if extras else {})
        stop: Stop = "refusal" if self._refused else _EARLY_STOPS.get(self._finish_reason, "end")
        return self._build_reply(stop, "".join(self._text), "".join(self._reasoning.pieces), calls, native)

    def _handle_event(self, event: Json) -> None:
        if usage := event.get("usage"):
            self.usage = parse_openai_usage(usage, "prompt_tokens", "completion_tokens")
        if not event.get("choices"):
            return
        self.started = True
        choice, *_ = event["choices"]
        self._finish_reason = str(choice.get("finish_reason") or self._finish_reason)
        delta = choice.get("delta") or {}
        self._record_output(self._reasoning.add(delta))
        for piece in delta.get("tool_calls") or ():
            self._record_output(self._tool_calls.add(piece))
        self._refused |= bool(delta.get("refusal"))
        text = (delta.get("content") or "") + (delta.get("refusal") or "")
        self._text.append(self._record_output(text, shown=True))


class _ReasoningBuffer:
    def __init__(self, record_part: Callable[..., None]) -> None:
        self._record_part = record_part
        self.pieces: list[str] = []
        self._field = ""
        self._details: list[Json] = []
        self._later_texts = defaultdict[tuple[int, str], list[str]](list)
        """These pieces are joined to a block's text field at the end, since joining each in turn is quadratic."""

    def add(self, delta: Json) -> str:
        """Add a delta, and return the reasoning text in it."""
        for piece in delta.get("reasoning_details") or ():
            self._add_detail(piece)
        # Some servers send the same text under both names. An empty field is noted too: DeepSeek requires it back.
        for name in ("reasoning_content", "reasoning"):
            if text := delta.get(name):
                self._field = name
                self.pieces.append(text)
                return self.pieces[-1]
            if text is not None:
                self._field = self._field or name
        return ""

    def native(self) -> Json:
        details = list(self._details)
        for (index, name), texts in self._later_texts.items():
            details[index] = details[index] | {name: "".join([details[index].get(name) or "", *texts])}
        parts = {"reasoning_field": self._field, "reasoning_details": details}
        return {name: part for name, part in parts.items() if part}

    def _add_detail(self, piece: Json) -> None:
        """Join the pieces of a reasoning block, because its signature covers the whole block."""
        text_field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
        last = self._details[-1] if self._details else {}
        same_block = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        # Blocks may all have index 0, so text after a signature starts a new block.
        if text_field and same_block and not (last.get("signature") and piece.get(text_field)):
            text = piece.get(text_field) or ""
            fields = {
                key: value
                for key, value in piece.items()
                if value and value != last.get(key) and key != text_field
            }
            self._record_part([text, fields], new=False)
            self._later_texts[len(self._details) - 1, text_field].append(text)
            last |= fields
        else:
            self._record_part(piece)
            self._details.append(piece)


@dataclass(slots=True)
class _PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: Json = field(default_factory=dict)


class _ToolCallBuffer:
    """Servers omit or repeat a call's `index`, `id` and `name`, so none alone says which call a piece is part of."""

    def __init__(self, record_part: Callable[..., None]) -> None:
        self._record_part = record_part
        self.drafts: list[_PartialCall] = []
        self._by_index: dict[int | None, _PartialCall] = {}
        self._by_id: dict[tuple[int | None, str], _PartialCall] = {}

    def add(self, piece: Json) -> str:
        """Add a piece of a tool call, and return the argument text in it."""
        function = piece.get("function") or {}
        index, call_id, name = piece.get("index"), str(piece.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else orjson.dumps(arguments).decode()
        draft = self._by_id.get((index, call_id)) or self._by_index.get(index)
        if draft is None or _starts_new_call(draft, call_id, name, arguments):
            self._record_part([call_id, name])
            draft = _PartialCall()
            self.drafts.append(draft)
        self._by_index[index] = self._by_index[None] = draft
        if call_id:
            self._by_id[index, call_id] = self._by_id[None, call_id] = draft
        draft.id, draft.name = draft.id or call_id, draft.name or name
        draft.arguments.append(arguments)
        if extras := {key: piece[key] for key in piece if key not in ("index", "id", "type", "function")}:
            self._record_part(extras, new=False)
            draft.extras |= extras
        return arguments


def _starts_new_call(draft: _PartialCall, call_id: str, name: str, arguments: str) -> bool:
    if not (name and draft.name):
        return False
    if name != draft.name or (call_id and draft.id and call_id != draft.id):
        return True
    return arguments.startswith("{") and is_json_object("".join(draft.arguments))
