"""Replies in the Chat Completions protocol, as servers really stream them."""

from dataclasses import dataclass, field
from hashlib import sha256
from math import ceil
from typing import Any, Literal

import orjson

from lanes.models.faults import Fault, classify
from lanes.models.interface import Request, Response
from oplog import Reply, ToolCall, Usage

BYTES_PER_TOKEN = 4

_Json = dict[str, Any]
_CUT_OFF: dict[str, Literal["length", "refusal"]] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
}
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")


def is_json_object(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict)
    except orjson.JSONDecodeError:
        return False


class ChatAssembly:
    def __init__(self, request: Request, *, turn: int, sent_bytes: int) -> None:
        self._request = request
        self._turn = turn
        self._sent_bytes = sent_bytes
        self._text: list[str] = []
        self._reasoning = _Reasoning()
        self._calls = _Calls()
        self._refused = False
        self._finish = ""
        self._usage: _Json = {}

    def feed(self, data: str) -> Response | None:
        try:
            if data.strip() == "[DONE]":
                return self._response()
            text = self._take(orjson.loads(data), data)
        except (AttributeError, TypeError, ValueError) as error:
            # Checking each field's type would cost every token what only a broken server needs.
            raise Fault("unavailable", f"the stream is not Chat Completions: {data}") from error
        if text and self._request.on_text:
            self._request.on_text(text)
        return None

    def _take(self, chunk: _Json, data: str) -> str:
        if chunk.get("error") or chunk.get("object") == "error":
            raise classify(data)
        self._usage = chunk.get("usage") or self._usage
        if not chunk.get("choices"):
            return ""
        choice, *_ = chunk["choices"]
        self._finish = choice.get("finish_reason") or self._finish
        delta = choice.get("delta") or {}
        self._reasoning.take(delta)
        for piece in delta.get("tool_calls") or ():
            self._calls.take(piece)
        self._refused |= bool(delta.get("refusal"))
        text: str = (delta.get("content") or "") + (delta.get("refusal") or "")
        self._text.append(text)
        return text

    def _response(self) -> Response:
        # A gateway may close with `[DONE]` although the server behind it broke off.
        if not self._finish or self._finish in _BROKEN_OFF:
            raise Fault("unavailable", "the stream ended before the reply did")
        stop: Literal["end", "length", "refusal"] = _CUT_OFF.get(self._finish) or "end"
        stop = "refusal" if self._refused else stop
        calls, extras = self._calls.finish(self._turn)
        text, reasoning = "".join(self._text), "".join(self._reasoning.pieces)
        usage = self._count(len(text) + len(reasoning) + sum(len(call.arguments) for call in calls))
        if stop == "length" and not usage.output:
            raise Fault("overflow", "there was no room for a reply")
        native = self._reasoning.native() | ({"call_extras": extras} if extras and stop == "end" else {})
        reply = Reply(
            model=self._request.model,
            text=text,
            reasoning=reasoning,
            calls=calls if stop == "end" else (),
            stop=stop,
            native=native or None,
        )
        return Response(reply, usage)

    def _count(self, received_characters: int) -> Usage:
        usage = self._usage
        details = usage.get("prompt_tokens_details") or {}
        cost = usage.get("cost")
        return Usage(
            input=usage.get("prompt_tokens") or ceil(self._sent_bytes / BYTES_PER_TOKEN),
            cached=details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
            output=usage.get("completion_tokens") or ceil(received_characters / BYTES_PER_TOKEN),
            usd=cost if isinstance(cost, int | float) else None,
        )


class _Reasoning:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._field = ""
        self._details: list[_Json] = []

    def take(self, delta: _Json) -> None:
        # Some servers send the same text under both names. An empty one counts: DeepSeek wants it back.
        for name in ("reasoning_content", "reasoning"):
            if delta.get(name) is not None:
                self._field = self._field or name
                if delta[name]:
                    self._field = name
                    self.pieces.append(delta[name])
                    break
        for piece in delta.get("reasoning_details") or ():
            self._take_detail(piece)

    def native(self) -> _Json:
        parts = {"reasoning_field": self._field, "reasoning_details": self._details}
        return {name: part for name, part in parts.items() if part}

    def _take_detail(self, piece: _Json) -> None:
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
    extras: _Json = field(default_factory=dict)


class _Calls:
    """Servers omit or repeat a call's `index`, `id` and `name`, so none alone says where a piece belongs."""

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._by_index: dict[int | None, _Draft] = {}
        self._by_id: dict[tuple[int | None, str], _Draft] = {}

    def take(self, piece: _Json) -> None:
        function = piece.get("function") or {}
        index, call_id, name = piece.get("index"), str(piece.get("id") or ""), function.get("name") or ""
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else orjson.dumps(arguments).decode()
        draft = self._by_id.get((index, call_id)) or self._by_index.get(index)
        if draft is None or _begins_another(draft, call_id, name, arguments):
            draft = _Draft()
            self._drafts.append(draft)
        self._by_index[index] = self._by_index[None] = draft
        if call_id:
            self._by_id[index, call_id] = self._by_id[None, call_id] = draft
        draft.id, draft.name = draft.id or call_id, draft.name or name
        draft.arguments.append(arguments)
        draft.extras |= {key: piece[key] for key in piece if key not in ("index", "id", "type", "function")}

    def finish(self, turn: int) -> tuple[tuple[ToolCall, ...], dict[str, _Json]]:
        """The calls, and by ID whatever else came with them, such as Gemini's signatures."""
        calls: dict[str, ToolCall] = {}
        extras = {}
        for place, draft in enumerate(self._drafts):
            arguments = "".join(draft.arguments)
            if not (draft.name or arguments):
                continue
            if not draft.id or draft.id in calls:
                draft.id = "call_" + sha256(f"{turn} {place} {arguments}".encode()).hexdigest()[:16]
            arguments = arguments if arguments.strip() else "{}"
            calls[draft.id] = ToolCall(id=draft.id, name=draft.name, arguments=arguments)
            if draft.extras:
                extras[draft.id] = draft.extras
        return tuple(calls.values()), extras


def _begins_another(draft: _Draft, call_id: str, name: str, arguments: str) -> bool:
    if not (name and draft.name):
        return False
    if name != draft.name or (call_id and draft.id and call_id != draft.id):
        return True
    return arguments.startswith("{") and is_json_object("".join(draft.arguments))
