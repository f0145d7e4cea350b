"""This module parses streams in Anthropic's Messages protocol."""

from collections import defaultdict

import orjson

from lanes.models.errors import incomplete_stream_error
from lanes.models.interface import Request
from lanes.models.stream_parser import Json, ReportedUsage, Stop, StreamParser, is_json_object
from oplog import Reply

_EARLY_STOPS: dict[str, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "refusal",
}
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class MessagesStreamParser(StreamParser):
    def __init__(self, request: Request, *, id_seed: int, output_max: int | None) -> None:
        super().__init__(request, id_seed=id_seed, output_max=output_max)
        self._blocks: dict[int, Json] = {}
        self._pieces = defaultdict[tuple[int, str], list[str]](list)
        self._counts: dict[str, int] = {}
        self._stop_reason = ""

    def _handle_event(self, event: Json) -> Reply | None:
        match event.get("type"):
            case "content_block_delta" if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                piece = event["delta"][field]
                if field == "signature":
                    self._record_part(piece, new=False)
                else:
                    self._record_output(piece, shown=field == "text")
                if (event["index"], field) not in self._pieces:
                    self._record_part(event["index"], new=event["index"] not in self._blocks)
                self._pieces[event["index"], field].append(piece)
            case "content_block_start":
                self._record_part(event)
                self._blocks[event["index"]] = event["content_block"]
            case "message_start":
                self.started = True
                self._update_usage(event["message"].get("usage") or {})
            case "message_delta":
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                self._update_usage(event.get("usage") or {})
            case "message_stop":
                return self._finish()
        return None

    def _update_usage(self, usage: Json) -> None:
        """Each count is a running total, and `input_tokens` excludes tokens read from or written to the cache."""
        self._counts |= {name: count for name, count in usage.items() if count and isinstance(count, int)}
        uncached, cached, written, output = (
            self._counts.get(f"{kind}_tokens", 0)
            for kind in ("input", "cache_read_input", "cache_creation_input", "output")
        )
        self.usage = ReportedUsage(uncached + cached + written, cached, written, output)

    def _finish(self) -> Reply:
        if not self._stop_reason:
            raise incomplete_stream_error()
        for (index, field), pieces in self._pieces.items():
            self._blocks[index][field] = (self._blocks[index].get(field) or "") + "".join(pieces)
        blocks = list(self._blocks.values())
        drafts = []
        for block in blocks:
            arguments = block.pop("partial_json", "")
            if block["type"] == "tool_use":
                # The call is stored only in `Reply.calls`. Its block stays, to keep its position and other fields.
                initial_input = block.pop("input", None) or {}
                arguments = arguments or orjson.dumps(initial_input).decode()
                drafts.append((block.pop("id", None), block.pop("name"), arguments))
            elif is_json_object(arguments):
                block["input"] = orjson.loads(arguments)
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        reasoning = "".join(block["thinking"] for block in blocks if block["type"] == "thinking")
        stop = _EARLY_STOPS.get(self._stop_reason, "end")
        return self._build_reply(stop, text, reasoning, self._build_calls(drafts), {"blocks": blocks})
