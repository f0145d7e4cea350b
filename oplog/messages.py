"""What is said between a lane and its model, in no provider's dialect."""

from typing import Any, Literal

from oplog.audits import Excerpt
from oplog.values import Text, Value


class Usage(Value):
    input: int = 0
    """Every token of the prompt, the cached ones among them."""
    cached: int = 0
    output: int = 0
    usd: float | None = None
    """`None` where the price is unknown."""


def total(usages: list[Usage]) -> Usage:
    """A sum has a price only if all of its parts do: a partial one would understate the bill."""
    prices = [usage.usd for usage in usages if usage.usd is not None or usage.input or usage.output]
    return Usage(
        input=sum(usage.input for usage in usages),
        cached=sum(usage.cached for usage in usages),
        output=sum(usage.output for usage in usages),
        usd=round(sum(filter(None, prices)), 8) if prices and None not in prices else None,
    )


class ToolSpec(Value):
    name: str
    description: str
    parameters: dict[str, Any]


class Preamble(Value):
    """What precedes the history in every request. Parent and lanes share it, byte for byte."""

    system: Text
    tools: tuple[ToolSpec, ...]


class Prompt(Value):
    text: str
    attached: tuple[Excerpt, ...] = ()
    """By reference. They are spelled out, ahead of the text, on the way to a model."""


class ToolCall(Value):
    id: str
    name: str
    arguments: str
    """JSON as the model wrote it, which may be invalid."""


class Reply(Value):
    model: str
    """`PROVIDER/NAME`. Reasoning goes back only to the model that produced it."""
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Literal["end", "length", "refusal"] = "end"
    """A reply that did not reach its `end` has no calls: half a call must never run."""
    native: dict[str, Any] | None = None
    """Whatever else the provider needs to get this turn back as it sent it."""


class ToolResult(Value):
    call: str
    text: Text
    error: bool = False
    output_length: int | None = None
    """How much of `text` is the output itself, where remarks for the model follow it."""


Message = Prompt | Reply | ToolResult
