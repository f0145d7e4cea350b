"""This module parses OpenAI's Responses streams. Deltas are only shown, since each item also arrives whole."""

import orjson

from lanes.models.errors import classify
from lanes.models.interface import Request
from lanes.models.stream_parser import Json, Stop, StreamParser, parse_openai_usage
from oplog import Reply

_BEFORE_PROMPT_READ = ("response.created", "response.queued", "response.in_progress", "response.failed")


class ResponsesStreamParser(StreamParser):
    def __init__(self, request: Request, *, id_seed: int, output_max: int | None) -> None:
        super().__init__(request, id_seed=id_seed, output_max=output_max)
        self._items: list[Json] = []

    def _handle_event(self, event: Json) -> Reply | None:
        kind = event.get("type", "")
        self.started |= kind.startswith("response.") and kind not in _BEFORE_PROMPT_READ
        if isinstance(event.get("delta"), str):
            is_text = kind in ("response.output_text.delta", "response.refusal.delta")
            self._record_output(event["delta"], shown=is_text)
        elif kind == "response.output_item.done":
            self._record_part(event["item"])
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            response = event["response"]
            self.usage = parse_openai_usage(response.get("usage") or {}, "input_tokens", "output_tokens")
            if kind == "response.failed" or response.get("error"):
                raise classify(orjson.dumps(response.get("error") or "the response failed").decode())
            return self._finish(response, complete=kind == "response.completed")
        return None

    def _finish(self, response: Json, *, complete: bool) -> Reply:
        items = self._items or response.get("output") or []
        text_parts = _parts(items, "message", "content")
        reasoning_parts = _parts(items, "reasoning", "content") or _parts(items, "reasoning", "summary")
        # A call is stored only in `Reply.calls`. Its item stays, to keep its position and other fields.
        calls = self._build_calls(
            (item.pop("call_id", None), item.pop("name"), item.pop("arguments", None) or "")
            for item in items
            if item["type"] == "function_call"
        )
        reason = (response.get("incomplete_details") or {}).get("reason")
        stop: Stop = "end"
        if reason == "content_filter" or any(part.get("refusal") for part in text_parts):
            stop = "refusal"
        # llama.cpp reports a reply as complete even when the output limit cut it off.
        elif reason or not complete or self.usage.output == self._output_max:
            stop = "length"
        text = "".join(part.get("text") or part.get("refusal") or "" for part in text_parts)
        reasoning = "\n\n".join(part.get("text") or "" for part in reasoning_parts)
        return self._build_reply(stop, text, reasoning, calls, {"items": items})


def _parts(items: list[Json], kind: str, field: str) -> list[Json]:
    return [part for item in items if item["type"] == kind for part in item.get(field) or ()]
