"""A stream parser builds a reply from server-sent events. This base class serves all three protocols."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Literal

import orjson

from lanes.files.nesting import TooDeep, load_json
from lanes.models.errors import ProviderError, classify, endless_reply_error, incomplete_stream_error
from lanes.models.interface import Request
from lanes.models.limits import EVENT_DEPTH_MAX, OUTPUT_BYTES_MAX, PARTS_BYTES_MAX, PARTS_MAX
from lanes.models.tokens import BYTES_PER_TOKEN
from oplog import Reply, ToolCall

Json = dict[str, Any]
Stop = Literal["end", "length", "refusal"]

_SURROGATE = re.compile('(?P<high>[\ud800-\udbff](?="))|(?P<low>(?<=")[\udc00-\udfff])|[\ud800-\udfff]')


def is_json_object(text: str) -> bool:
    try:
        return isinstance(load_json(text), dict)
    except ValueError:
        return False


@dataclass(frozen=True, slots=True)
class ReportedUsage:
    """The server reported these token counts. Zero means unreported, and `input` includes the two cache counts."""

    input: int = 0
    cached: int = 0
    cache_written: int = 0
    output: int = 0
    usd: float | None = None


def parse_openai_usage(usage: Json, input_name: str, output_name: str) -> ReportedUsage:
    details = usage.get(f"{input_name}_details") or {}
    cost = usage.get("cost")
    if usage.get("is_byok"):
        # When OpenRouter forwards a request with the user's own provider key, `cost` is only OpenRouter's fee.
        cost = (cost or 0) + ((usage.get("cost_details") or {}).get("upstream_inference_cost") or 0)
    prompt, output, total = (int(usage.get(name) or 0) for name in (input_name, output_name, "total_tokens"))
    return ReportedUsage(
        input=prompt,
        cached=int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0),
        cache_written=int(details.get("cache_write_tokens") or 0),
        # Gemini counts reasoning tokens only in `total_tokens`.
        output=max(output, total - prompt if prompt else 0),
        usd=cost if isinstance(cost, int | float) else None,
    )


class StreamParser(ABC):
    def __init__(self, request: Request, *, id_seed: int, output_max: int | None) -> None:
        self._request = request
        self._id_seed = id_seed
        self._output_max = output_max
        self._text_to_show = ""
        self._high_surrogate = ""
        self.started = False
        """This is true once the server has read the prompt, and so has billed and cached it."""
        self.usage = ReportedUsage()
        self.output_bytes = 0
        """The output's tokens are estimated from its size if the server reports no count."""
        # A reply that keeps to the limit it was sent must not be dropped because its tokens are longer than usual.
        self._affordable_bytes = request.output_affordable * BYTES_PER_TOKEN * (2 if output_max else 1)
        self._parts = self._parts_bytes = 0

    def feed(self, data: str) -> Reply | None:
        """Parse one event, and return the reply if it was the last event. Errors raise `ProviderError`."""
        try:
            reply = self.close() if data.strip() == "[DONE]" else self._handle_event(self._parse(data))
        except TooDeep as error:
            raise ProviderError("unusable", str(error)) from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # Only a broken server sends wrong types, and checking them in advance would slow down every token.
            message = f"the stream is not in the expected protocol: {data}"
            raise ProviderError("unavailable", message) from error
        text, self._text_to_show = self._text_to_show, ""
        if text and self._request.on_text:
            self._request.on_text(text)
        return reply

    def close(self) -> Reply:
        """Handle a stream that closed without a final event. Raise `ProviderError` if the reply is incomplete."""
        raise incomplete_stream_error()

    @abstractmethod
    def _handle_event(self, event: Json) -> Reply | None: ...

    def _record_output(self, piece: str, *, shown: bool = False) -> str:
        if not isinstance(piece, str):
            raise TypeError(piece)
        self.output_bytes += len(piece if piece.isascii() else piece.encode())
        if self.output_bytes > self._affordable_bytes:
            tokens = self._request.output_affordable
            raise endless_reply_error(f"the {tokens:,.0f} tokens that the budget has left")
        if self.output_bytes > OUTPUT_BYTES_MAX:
            raise endless_reply_error(f"{OUTPUT_BYTES_MAX >> 20} MB of output")
        if shown:
            self._text_to_show += piece
        return piece

    def _record_part(self, data: object, *, new: bool = True) -> None:
        """Count whatever else is held until the reply ends: a new part, or more data for an earlier one."""
        self._parts += new
        self._parts_bytes += len(orjson.dumps(data))
        if self._parts > PARTS_MAX:
            raise endless_reply_error(f"{PARTS_MAX:,} tool calls or blocks")
        if self._parts_bytes > PARTS_BYTES_MAX:
            raise endless_reply_error(f"{PARTS_BYTES_MAX >> 20} MB of tool calls or blocks")

    def _build_calls(self, drafts: Iterable[tuple[str | None, str, str]]) -> tuple[ToolCall, ...]:
        """Build tool calls from (ID, name, arguments). A missing or repeated ID is replaced by a derived one."""
        calls: dict[str, ToolCall] = {}
        for index, (call_id, name, arguments) in enumerate(drafts):
            if not call_id or call_id in calls:
                call_id = "call_" + sha256(f"{self._id_seed} {index} {arguments}".encode()).hexdigest()[:16]
            json_text = arguments if arguments.strip() else "{}"
            calls[call_id] = ToolCall(id=call_id, name=name, arguments=json_text)
        return tuple(calls.values())

    def _build_reply(
        self, stop: Stop, text: str, reasoning: str, calls: tuple[ToolCall, ...], native: Json
    ) -> Reply:
        if stop == "length" and not (self.usage.output or text or reasoning or calls):
            raise ProviderError("overflow", "there was no room for a reply")
        if stop != "end":
            # A truncated tool call must never run, and servers reject reasoning without the call that followed it.
            calls, native = (), {}
        model, native_data = self._request.model, native or None
        return Reply(model=model, text=text, reasoning=reasoning, calls=calls, stop=stop, native=native_data)

    def _parse(self, data: str) -> Json:
        try:
            event: Json = load_json(data, depth_max=EVENT_DEPTH_MAX)
        except orjson.JSONDecodeError:
            # Servers that split text by UTF-16 units send lone surrogates, which orjson rejects.
            unescaped = json.dumps(load_json(data, json.loads, EVENT_DEPTH_MAX), ensure_ascii=False)
            event = orjson.loads(_SURROGATE.sub(self._join_surrogates, unescaped))
        if event.get("error") or "error" in (event.get("type"), event.get("object")):
            raise classify(data)
        return event

    def _join_surrogates(self, half: re.Match[str]) -> str:
        """Hold back a high surrogate that ends one event, and join it to the low surrogate that starts the next."""
        if half["high"]:
            self._high_surrogate = half[0]
            return ""
        halves = self._high_surrogate + half[0] if half["low"] else half[0]
        return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
