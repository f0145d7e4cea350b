"""What the user says of servers and models, and how they want requests made. Never a key, only its variable."""

from typing import Any, Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from oplog.values import Value


class ProviderSpec(Value):
    model_config = ConfigDict(extra="forbid")

    protocol: Literal["chat", "messages", "responses"] | None = None
    """What is left out is the preset's of the same name."""
    base_url: str | None = None
    key_env: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    body: dict[str, Any] = Field(default_factory=dict)
    """Further fields for every request."""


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
