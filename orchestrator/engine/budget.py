"""One cap over all that a session spends. A request starts only if its worst case still fits."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from lanes.models import check_model, facts_of
from oplog import Price, Settings, Usage, UserError
from orchestrator.config.providers import stored_keys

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
        """Price a request as if nothing were read from the cache, and all of it written there."""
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


def worst_usage(input_tokens: int, output_tokens: int, price: Price | None) -> Usage:
    usd = round(Amount.at_worst(input_tokens, output_tokens, price).usd, 8) if price else None
    return Usage(input=input_tokens, output=output_tokens, usd=usd)


def cap_of(settings: Settings) -> Amount:
    """Return the session's cap. If the user sets either limit, neither default applies."""
    if settings.budget_usd or settings.budget_tokens:
        return Amount(settings.budget_usd or math.inf, settings.budget_tokens or math.inf, math.inf)
    return Amount(DEFAULT_USD, math.inf, DEFAULT_UNPRICED_TOKENS)


def require_model(settings: Settings) -> None:
    if not settings.model:
        raise UserError("No model is chosen.", hint="Pass --model PROVIDER/NAME, or set PI_MODEL.")
    for model in filter(None, (settings.model, settings.lane_model, settings.fallback_model)):
        check_affordable(model, settings)


def check_usable(model: str, settings: Settings) -> None:
    check_model(model, settings, keys=stored_keys())


def check_affordable(model: str, settings: Settings) -> None:
    """Raise `UserError` unless the model can be reached, and what it costs can be held to the cap."""
    check_usable(model, settings)
    if settings.budget_usd and not settings.budget_tokens and facts_of(model, settings).price is None:
        hint = f'Use --token-budget N, or give its price under [models."{model}"] in config.toml.'
        raise UserError(f"The price of {model} is unknown, so --budget cannot limit it.", hint=hint)


def output_that_fits(room: Amount, input_tokens: int, price: Price | None) -> float:
    """Count the output tokens that `room` pays for after the prompt. The count is negative if the prompt costs more."""
    left = room - Amount.at_worst(input_tokens, 0, price)
    if price is None:
        return min(left.tokens, left.unpriced_tokens) if left.usd >= 0 else -1
    return min(
        left.tokens, left.usd * 1e6 / price.output if price.output else math.copysign(math.inf, left.usd)
    )


def describe_cap(cap: Amount, price: Price | None) -> str:
    tokens = min(cap.tokens, cap.unpriced_tokens) if price is None else cap.tokens
    limits = [f"${cap.usd:,.2f}"] if price and cap.usd < math.inf else []
    return " and ".join([*limits, f"{tokens:,.0f} tokens"] if tokens < math.inf else limits)


def option_to_raise(room: Amount, input_tokens: int, output_tokens: int, price: Price | None) -> str:
    short = room - Amount.at_worst(input_tokens, output_tokens, price)
    left = {"--budget USD": short.usd, "--token-budget N": min(short.tokens, short.unpriced_tokens)}
    return " ".join(option for option, amount in left.items() if amount < 0)
