"""Replies in Anthropic's Messages protocol."""

from collections import defaultdict

import orjson

from lanes.models.assembly import Assembly, Json, Stop, Tally, broken_off, is_json_object
from lanes.models.interface import Request
from oplog import Reply

_CUT_OFF: dict[str, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "refusal",
}
_GROWING_FIELD = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class MessagesAssembly(Assembly):
    def __init__(self, request: Request, *, turn: int, output_max: int | None) -> None:
        super().__init__(request, turn=turn, output_max=output_max)
        self._blocks: dict[int, Json] = {}
        self._pieces = defaultdict[tuple[int, str], list[str]](list)
        self._usage: dict[str, int] = {}
        self._stop_reason = ""

    def _take(self, event: Json) -> Reply | None:
        match event.get("type"):
            case "content_block_delta" if field := _GROWING_FIELD.get(event["delta"]["type"]):
                piece = event["delta"][field]
                piece = piece if field == "signature" else self._receive(piece, shown=field == "text")
                self._pieces[event["index"], field].append(piece)
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "message_start":
                self.begun = True
                self._count(event["message"].get("usage") or {})
            case "message_delta":
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                self._count(event.get("usage") or {})
            case "message_stop":
                return self._finish()
        return None

    def _count(self, usage: Json) -> None:
        """Each figure is a running total, and `input_tokens` leaves out what the cache read or wrote."""
        self._usage |= {name: count for name, count in usage.items() if count and isinstance(count, int)}
        fresh, cached, written, output = (
            self._usage.get(f"{kind}_tokens", 0)
            for kind in ("input", "cache_read_input", "cache_creation_input", "output")
        )
        self.tally = Tally(fresh + cached + written, cached, written, output)

    def _finish(self) -> Reply:
        if not self._stop_reason:
            raise broken_off()
        for (index, field), pieces in self._pieces.items():
            self._blocks[index][field] = (self._blocks[index].get(field) or "") + "".join(pieces)
        blocks = list(self._blocks.values())
        drafts = []
        for block in blocks:
            arguments = block.pop("partial_json", "")
            if block["type"] == "tool_use":
                # The call is kept once, in `Reply.calls`. Its block keeps its place and any other fields.
                whole = block.pop("input", None) or {}
                drafts.append(
                    (block.pop("id", None), block.pop("name"), arguments or orjson.dumps(whole).decode())
                )
            elif is_json_object(arguments):
                block["input"] = orjson.loads(arguments)
        text, reasoning = (
            "".join(block[kind] for block in blocks if block["type"] == kind) for kind in ("text", "thinking")
        )
        stop = _CUT_OFF.get(self._stop_reason, "end")
        return self._reply(stop, text, reasoning, self._calls(drafts), {"blocks": blocks})
