"""A model's limits and prices: the user's word first, then the catalogue's."""

import re
from dataclasses import dataclass

from lanes.models.catalogue import Listing, listing_of
from lanes.models.presets import PRESETS
from oplog import Settings, Usage
from oplog.providers import ModelSpec, Price

OUTPUT_TOKENS_USUAL = 32_000
_OUTPUT_TOKENS = {
    r"claude-3-(haiku|sonnet|opus)|gpt-3\.5|gpt-4-turbo": 4096,
    r"claude-3[-.]5": 8192,
    r"gpt-4o": 16_384,
}


@dataclass(frozen=True, slots=True)
class ModelFacts:
    window: int | None
    output_max: int
    """The longest reply to expect when no limit is set."""
    price: Price | None
    long_prices: tuple[tuple[int, Price], ...] = ()
    """Each replaces `price` for a request of more than so many input tokens."""

    def price_at(self, input_tokens: int) -> Price | None:
        return next((price for start, price in self.long_prices[::-1] if input_tokens > start), self.price)

    def usd(self, usage: Usage, *, written: int = 0) -> float | None:
        """What one request costs, of whose input `written` tokens went into the cache."""
        price = self.price_at(usage.input)
        if price is None:
            return None
        return (
            max(0, usage.input - usage.cached - written) * price.input
            + usage.cached * (price.input if price.cache_read is None else price.cache_read)
            + written * (price.input if price.cache_write is None else price.cache_write)
            + usage.output * price.output
        ) / 1e6


def facts_of(name: str, settings: Settings) -> ModelFacts:
    """What is known of `PROVIDER/NAME`. Needs no key and sends nothing."""
    prefix, _, model = name.strip().partition("/")
    spec = settings.models.get(name.strip()) or ModelSpec.model_construct()
    seller = PRESETS[prefix].seller if prefix in PRESETS else ""
    unneeded = seller is None or (spec.window and spec.price)
    listing = Listing() if unneeded else listing_of(seller or "", model)
    window = spec.window or listing.window
    usual = next(
        (most for names, most in _OUTPUT_TOKENS.items() if re.search(names, model)), OUTPUT_TOKENS_USUAL
    )
    output_max = spec.output_max or (min(usual, max(1, window // 4)) if window else usual)
    if spec.price or not listing.prices:
        return ModelFacts(window, output_max, spec.price)
    return ModelFacts(window, output_max, listing.prices[0][1], listing.prices[1:])
