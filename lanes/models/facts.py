"""A model's limits and prices come from the user's settings, or else from the genai-prices catalogue."""

import re
from dataclasses import dataclass

from lanes.models.catalogue import CatalogueEntry, look_up
from lanes.models.presets import PRESETS
from oplog import ModelSpec, Price, Settings, Usage

OUTPUT_TOKENS_DEFAULT = 32_000
_OUTPUT_TOKENS = {
    r"claude-3-(haiku|sonnet|opus)|gpt-3\.5|gpt-4-turbo": 4096,
    r"claude-3[-.]5": 8192,
    r"gpt-4o": 16_384,
}


@dataclass(frozen=True, slots=True)
class ModelFacts:
    window: int | None
    output_max: int
    """This is the longest reply to expect, in tokens, when no limit is set."""
    price: Price | None
    long_prices: tuple[tuple[int, Price], ...] = ()
    """Each (threshold, price) pair replaces `price` for a request with more input tokens than the threshold."""

    def price_at(self, input_tokens: int) -> Price | None:
        return next((price for start, price in self.long_prices[::-1] if input_tokens > start), self.price)

    def usd(self, usage: Usage, *, written: int = 0) -> float | None:
        """Return the cost of one request. `written` is how many of its input tokens were written to the cache."""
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
    """Return the limits and prices of the model `PROVIDER/NAME`. This needs no key and sends nothing."""
    prefix, _, model = name.strip().partition("/")
    spec = settings.models.get(name.strip()) or ModelSpec.model_construct()
    catalogue_id = PRESETS[prefix].catalogue_id if prefix in PRESETS else ""
    skip_lookup = catalogue_id is None or (spec.window and spec.price)
    entry = CatalogueEntry() if skip_lookup else look_up(catalogue_id or "", model)
    window = spec.window or entry.window
    limits = (tokens for pattern, tokens in _OUTPUT_TOKENS.items() if re.search(pattern, model))
    default = next(limits, OUTPUT_TOKENS_DEFAULT)
    output_max = spec.output_max or (min(default, max(1, window // 4)) if window else default)
    if spec.price or not entry.prices:
        return ModelFacts(window, output_max, spec.price)
    return ModelFacts(window, output_max, entry.prices[0][1], entry.prices[1:])
