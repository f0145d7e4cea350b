"""The user's settings for providers, models and requests. They are logged, so they name a key's variable only."""

from typing import Any, Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from oplog.values import Value

ProtocolName = Literal["chat", "messages", "responses"]
CacheKind = Literal["none", "automatic", "keys", "marks"]


class ProviderSpec(Value):
    model_config = ConfigDict(extra="forbid")

    protocol: ProtocolName | None = None
    """A field that is left out comes from the built-in provider of the same name."""
    base_url: str | None = None
    key_env: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    body: dict[str, Any] = Field(default_factory=dict)
    """These fields are added to every request."""
    cache: CacheKind | None = None
    """This says how to use the server's prompt cache. By default the protocol and the model's name decide."""
    output_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """A Chat Completions server knows the output limit by this name."""


class Price(Value):
    """Prices are in dollars for a million tokens."""

    model_config = ConfigDict(extra="forbid")

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ModelSpec(Value):
    model_config = ConfigDict(extra="forbid")

    window: PositiveInt | None = None
    output_max: PositiveInt | None = None
    price: Price | None = None


class RequestOptions(Value):
    """Options for requests. Each is sent, or enforced, only when it is set."""

    model_config = ConfigDict(extra="forbid")

    effort: str | None = None
    output_max: PositiveInt | None = None
    temperature: NonNegativeFloat | None = None
    timeout_s: PositiveFloat | None = None
    """A stream may be silent for this long."""
