"""One cap over all that a session spends. A request starts only if its worst case still fits."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from lanes.models import check_model, facts_of
from oplog import Settings, Usage, UserError
from oplog.providers import Price

DEFAULT_USD = 20.0
DEFAULT_UNPRICED_TOKENS = 25_000_000


@dataclass(frozen=True, slots=True)
class Amount:
    usd: float = 0
    tokens: float = 0
    unpriced_tokens: float = 0

    @classmethod
    def of(cls, usages: Iterable[Usage]) -> "Amount":
        usd, tokens, unpriced = 0.0, 0, 0
        for usage in usages:
            usd, tokens = usd + (usage.usd or 0), tokens + usage.input + usage.output
            unpriced += usage.input + usage.output if usage.usd is None else 0
        return cls(usd, tokens, unpriced)

    @classmethod
    def at_worst(cls, input_tokens: int, output_tokens: int, price: Price | None) -> "Amount":
        """As if nothing were read from the cache, and all of it written there."""
        tokens = input_tokens + output_tokens
        if price is None:
            return cls(0, tokens, tokens)
        return cls(
            (input_tokens * max(price.input, price.cache_write or 0) + output_tokens * price.output) / 1e6,
            tokens,
        )

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(
            self.usd + other.usd, self.tokens + other.tokens, self.unpriced_tokens + other.unpriced_tokens
        )

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(
            self.usd - other.usd, self.tokens - other.tokens, self.unpriced_tokens - other.unpriced_tokens
        )


def cap_of(settings: Settings) -> Amount:
    """What the user sets takes the place of both defaults."""
    if settings.budget_usd or settings.budget_tokens:
        return Amount(settings.budget_usd or math.inf, settings.budget_tokens or math.inf, math.inf)
    return Amount(DEFAULT_USD, math.inf, DEFAULT_UNPRICED_TOKENS)


def require_model(settings: Settings) -> None:
    if not settings.model:
        raise UserError("No model is chosen.", hint="Pass --model PROVIDER/NAME, or set PI_MODEL.")
    for model in filter(None, (settings.model, settings.lane_model, settings.fallback_model)):
        check_affordable(model, settings)


def check_affordable(model: str, settings: Settings) -> None:
    """Raise `UserError` unless the model can be reached, and what it costs can be held to the cap."""
    check_model(model, settings)
    if settings.budget_usd and not settings.budget_tokens and facts_of(model, settings).price is None:
        hint = f'Use --token-budget N, or give its price under [models."{model}"] in config.toml.'
        raise UserError(f"The price of {model} is unknown, so --budget cannot limit it.", hint=hint)


def output_that_fits(room: Amount, input_tokens: int, price: Price | None) -> float:
    """How long a reply can be paid for, after its prompt. Negative if not even that can."""
    left = room - Amount.at_worst(input_tokens, 0, price)
    if price is None:
        return min(left.tokens, left.unpriced_tokens) if left.usd >= 0 else -1
    return min(
        left.tokens, left.usd * 1e6 / price.output if price.output else math.copysign(math.inf, left.usd)
    )


def describe_cap(cap: Amount, price: Price | None) -> str:
    tokens = min(cap.tokens, cap.unpriced_tokens) if price is None else cap.tokens
    limits = [f"${cap.usd:,.2f}"] * (price is not None and cap.usd < math.inf) + [f"{tokens:,.0f} tokens"] * (
        tokens < math.inf
    )
    return " and ".join(limits)


def option_to_raise(room: Amount, input_tokens: int, output_tokens: int, price: Price | None) -> str:
    short = room - Amount.at_worst(input_tokens, output_tokens, price)
    return " ".join(
        ["--budget USD"] * (short.usd < 0)
        + ["--token-budget N"] * (min(short.tokens, short.unpriced_tokens) < 0)
    )
