"""One reply, being put together from server-sent events: the part that all protocols share."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Literal

import orjson

from lanes.models.faults import Fault, classify
from lanes.models.interface import Request
from oplog import Reply, ToolCall

Json = dict[str, Any]
Stop = Literal["end", "length", "refusal"]

_SURROGATE = re.compile(
    '(?P<opening>[\ud800-\udbff](?="))|(?P<closing>(?<=")[\udc00-\udfff])|[\ud800-\udfff]'
)


def is_json_object(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict)
    except orjson.JSONDecodeError:
        return False


def broken_off() -> Fault:
    return Fault("unavailable", "the stream ended before the reply did")


@dataclass(frozen=True, slots=True)
class Tally:
    """Tokens as the server reported them. Zero is unreported."""

    input: int = 0
    """The cached and the written among them."""
    cached: int = 0
    written: int = 0
    output: int = 0
    usd: float | None = None


def openai_tally(usage: Json, input_name: str, output_name: str) -> Tally:
    details = usage.get(f"{input_name}_details") or {}
    cost = usage.get("cost")
    if usage.get("is_byok"):
        # With the user's own key behind OpenRouter, `cost` is only its fee.
        cost = (cost or 0) + ((usage.get("cost_details") or {}).get("upstream_inference_cost") or 0)
    read, output, total = (int(usage.get(name) or 0) for name in (input_name, output_name, "total_tokens"))
    return Tally(
        input=read,
        cached=int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0),
        written=int(details.get("cache_write_tokens") or 0),
        # Gemini counts its reasoning only in the total.
        output=max(output, total - read if read else 0),
        usd=cost if isinstance(cost, int | float) else None,
    )


class Assembly(ABC):
    def __init__(self, request: Request, *, turn: int, output_max: int | None) -> None:
        """`turn` seeds any ID that must be invented."""
        self._request = request
        self._turn = turn
        self._output_max = output_max
        self._unshown = ""
        self._half_character = ""
        self.begun = False
        """Whether the server has read the prompt, which it then bills and has cached."""
        self.tally = Tally()
        self.received: list[str] = []
        """Every piece of output, for an estimate where the server reports none."""

    def feed(self, data: str) -> Reply | None:
        """Take an event's data, and return the reply at the terminal one. Raises `Fault`."""
        try:
            reply = self.close() if data.strip() == "[DONE]" else self._take(self._parse(data))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # Checking each field's type would cost every token what only a broken server needs.
            raise Fault("unavailable", f"the stream is not in the expected protocol: {data}") from error
        text, self._unshown = self._unshown, ""
        if text and self._request.on_text:
            self._request.on_text(text)
        return reply

    def close(self) -> Reply:
        """The stream has ended cleanly, with no terminal event. Raises `Fault` unless the reply is whole."""
        raise broken_off()

    @abstractmethod
    def _take(self, event: Json) -> Reply | None: ...

    def _receive(self, piece: str, *, shown: bool = False) -> str:
        if not isinstance(piece, str):
            raise TypeError(piece)
        self.received.append(piece)
        if shown:
            self._unshown += piece
        return piece

    def _calls(self, drafts: Iterable[tuple[str | None, str, str]]) -> tuple[ToolCall, ...]:
        """From IDs, names and arguments. An ID that is missing or repeated is replaced."""
        calls: dict[str, ToolCall] = {}
        for place, (call_id, name, arguments) in enumerate(drafts):
            if not call_id or call_id in calls:
                call_id = "call_" + sha256(f"{self._turn} {place} {arguments}".encode()).hexdigest()[:16]
            calls[call_id] = ToolCall(
                id=call_id, name=name, arguments=arguments if arguments.strip() else "{}"
            )
        return tuple(calls.values())

    def _reply(
        self, stop: Stop, text: str, reasoning: str, calls: tuple[ToolCall, ...], native: Json
    ) -> Reply:
        if stop == "length" and not (self.tally.output or text or reasoning or calls):
            raise Fault("overflow", "there was no room for a reply")
        if stop != "end":
            # Half a call must never run, and servers refuse reasoning without what followed it.
            calls, native = (), {}
        model = self._request.model
        return Reply(
            model=model, text=text, reasoning=reasoning, calls=calls, stop=stop, native=native or None
        )

    def _parse(self, data: str) -> Json:
        try:
            event: Json = orjson.loads(data)
        except orjson.JSONDecodeError:
            # orjson refuses the escape of half a character, which servers that count in UTF-16 send.
            event = orjson.loads(_SURROGATE.sub(self._mend, json.dumps(json.loads(data), ensure_ascii=False)))
        if event.get("error") or "error" in (event.get("type"), event.get("object")):
            raise classify(data)
        return event

    def _mend(self, half: re.Match[str]) -> str:
        """A character that is split between two events is joined in the second."""
        if half["opening"]:
            self._half_character = half[0]
            return ""
        halves = self._half_character + half[0] if half["closing"] else half[0]
        return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
