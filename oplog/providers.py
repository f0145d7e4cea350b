"""What the user says of servers and models, and how they want requests made. Never a key, only its variable."""

from typing import Any, Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from oplog.values import Value

ProtocolName = Literal["chat", "messages", "responses"]
CacheKind = Literal["none", "automatic", "keys", "marks"]


class ProviderSpec(Value):
    model_config = ConfigDict(extra="forbid")

    protocol: ProtocolName | None = None
    """What is left out is the preset's of the same name."""
    base_url: str | None = None
    key_env: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    body: dict[str, Any] = Field(default_factory=dict)
    """Further fields for every request."""
    cache: CacheKind | None = None
    """What the server's prompt cache needs. By default the protocol and the model's name decide."""
    output_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """What a Chat Completions server calls the output limit."""


class Price(Value):
    """Dollars for a million tokens."""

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


class Tuning(Value):
    """Each is sent, or enforced, only when it is set."""

    model_config = ConfigDict(extra="forbid")

    effort: str | None = None
    output_max: PositiveInt | None = None
    temperature: NonNegativeFloat | None = None
    timeout_s: PositiveFloat | None = None
    """How long a stream may be silent."""
