"""Prices and context windows come from genai-prices. Importing it is slow, so lookups are cached on disk."""

import os
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

from oplog import Price, Value

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice


class CatalogueEntry(Value):
    question: str = ""
    """This is the cache key: the model's name and the version of the price data."""
    window: int | None = None
    prices: tuple[tuple[int, Price], ...] = ()
    """Each price is paired with the number of input tokens above which it applies, in rising order."""


@cache
def look_up(catalogue_id: str, name: str) -> CatalogueEntry:
    model = f"{catalogue_id}/{name}"
    question = f"{model} {_data_version()}"
    configured = Path(os.environ.get("XDG_CACHE_HOME", ""))
    directory = configured if configured.is_absolute() else Path.home() / ".cache"
    path = directory / "pi-lanes" / "prices" / f"{crc32(model.encode(errors='replace')):08x}.json"
    # A cache file that is truncated, out of date or for another model is simply rewritten.
    with suppress(OSError, ValueError):
        if (cached := CatalogueEntry.model_validate_json(path.read_bytes())).question == question:
            return cached
    entry = CatalogueEntry(question=question)
    if info := _find(catalogue_id, name):
        entry = CatalogueEntry(question=question, window=info.context_window, prices=_prices(info))
    with suppress(OSError, ValueError):
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        path.write_text(entry.model_dump_json())
    return entry


def _data_version() -> str:
    """Identify the data by its file (asking for the library's version is slow) and by the day (prices are dated)."""
    spec = find_spec("genai_prices")
    assert spec and spec.origin
    data = Path(spec.origin).with_name("data.py")
    status = (data if data.exists() else data.parent).stat()
    return f"{status.st_size} {status.st_mtime_ns} {time.time() // 86400:.0f}"


def _find(catalogue_id: str, name: str) -> "ModelInfo | None":
    # Importing here saves about 45 ms on a cache hit. The data is bundled: only `UpdatePrices` uses the network.
    from genai_prices.data_snapshot import get_snapshot

    # Gateways name a model as VENDOR/NAME, so the bare name is tried too.
    for reference, provider in ((name, catalogue_id or None), (name.rpartition("/")[2], None)):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(reference, None, provider, None)[1]
    return None


def _prices(info: "ModelInfo") -> tuple[tuple[int, Price], ...]:
    # If the price depends on the hour, only the highest price keeps a run within its budget.
    hours = (info.get_prices(datetime.now(UTC).replace(hour=hour)) for hour in range(24))
    rates = max(map(_rates, hours), key=lambda rates: _rate_above(0, rates.get("input", 0)))
    if not {"input", "output"} <= rates.keys():
        return ()
    starts = {0, *(tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ()))}
    return tuple(
        (start, Price(**{kind: _rate_above(start, rate) for kind, rate in rates.items()}))
        for start in sorted(starts)
    )


def _rates(price: "ModelPrice") -> dict[str, Any]:
    rates = {kind: getattr(price, f"{kind}_mtok") for kind in Price.model_fields}
    return {kind: rate for kind, rate in rates.items() if rate is not None}


def _rate_above(tokens: int, rate: Any) -> float:
    """Return the price above `tokens` input tokens. A `rate` is either a number or a base price with tiers."""
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
