"""Replies in OpenAI's Responses protocol. Pieces are only shown: each item arrives whole when it is done."""

import orjson

from lanes.models.assembly import Assembly, Json, Stop, openai_tally
from lanes.models.faults import classify
from lanes.models.interface import Request
from oplog import Reply

_BEFORE_THE_PROMPT_IS_READ = (
    "response.created",
    "response.queued",
    "response.in_progress",
    "response.failed",
)


class ResponsesAssembly(Assembly):
    def __init__(self, request: Request, *, turn: int, output_max: int | None) -> None:
        super().__init__(request, turn=turn, output_max=output_max)
        self._items: list[Json] = []

    def _take(self, event: Json) -> Reply | None:
        kind = event.get("type", "")
        self.begun |= kind.startswith("response.") and kind not in _BEFORE_THE_PROMPT_IS_READ
        if isinstance(event.get("delta"), str):
            self._receive(
                event["delta"], shown=kind in ("response.output_text.delta", "response.refusal.delta")
            )
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            response = event["response"]
            self.tally = openai_tally(response.get("usage") or {}, "input_tokens", "output_tokens")
            if kind == "response.failed" or response.get("error"):
                raise classify(orjson.dumps(response.get("error") or "the response failed").decode())
            return self._finish(response, complete=kind == "response.completed")
        return None

    def _finish(self, response: Json, *, complete: bool) -> Reply:
        items = self._items or response.get("output") or []
        said = _parts(items, "message", "content")
        thought = _parts(items, "reasoning", "content") or _parts(items, "reasoning", "summary")
        # A call is kept once, in `Reply.calls`. Its item keeps its place and any other fields.
        calls = self._calls(
            (item.pop("call_id", None), item.pop("name"), item.pop("arguments", None) or "")
            for item in items
            if item["type"] == "function_call"
        )
        reason = (response.get("incomplete_details") or {}).get("reason")
        stop: Stop = "end"
        if reason == "content_filter" or any(part.get("refusal") for part in said):
            stop = "refusal"
        # llama.cpp calls a reply complete even when the limit cut it off.
        elif reason or not complete or self.tally.output == self._output_max:
            stop = "length"
        text = "".join(part.get("text") or part.get("refusal") or "" for part in said)
        reasoning = "\n\n".join(part.get("text") or "" for part in thought)
        return self._reply(stop, text, reasoning, calls, {"items": items})


def _parts(items: list[Json], kind: str, member: str) -> list[Json]:
    return [part for item in items if item["type"] == kind for part in item.get(member) or ()]
