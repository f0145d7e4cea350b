"""The messages between a lane and its model, in a form that is the same for every provider."""

from typing import Any, Literal

from oplog.audits import Excerpt
from oplog.values import Text, Value


class Usage(Value):
    input: int = 0
    """This counts every token of the prompt, including the cached ones."""
    cached: int = 0
    output: int = 0
    usd: float | None = None
    """This is `None` where the price is unknown."""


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
    """The system prompt and tool list that begin every request. Parent and lanes share them, byte for byte."""

    system: Text
    tools: tuple[ToolSpec, ...]


class Prompt(Value):
    text: str
    attached: tuple[Excerpt, ...] = ()
    """Only references are logged. A request holds the files' text, ahead of `text`."""


class ToolCall(Value):
    id: str
    name: str
    arguments: str
    """The JSON is kept as the model wrote it, and may be invalid."""


class Reply(Value):
    model: str
    """This is `PROVIDER/NAME`. Reasoning is sent back only to the model that produced it."""
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Literal["end", "length", "refusal"] = "end"
    """A reply that did not reach its `end` has no calls: half a call must never run."""
    native: dict[str, Any] | None = None
    """This holds the provider's own fields, which it needs to get back exactly as it sent them."""


class ToolResult(Value):
    call: str
    text: Text
    error: bool = False
    output_length: int | None = None
    """This many characters of `text` are the output itself. The rest is remarks for the model."""
    truncated: bool | None = None
    """True if `text` holds only part of the output."""

    @property
    def output(self) -> str:
        return self.text[: self.output_length]


Message = Prompt | Reply | ToolResult
