"""What genai-prices lists for a model. The library is slow to import, so its answers are kept on disk."""

import os
import time
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

from oplog import Value
from oplog.providers import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice


class Listing(Value):
    question: str = ""
    window: int | None = None
    prices: tuple[tuple[int, Price], ...] = ()
    """Each with the number of input tokens above which it applies, in rising order."""


@cache
def listing_of(seller: str, name: str) -> Listing:
    model = f"{seller}/{name}"
    question = f"{model} {_edition()}"
    configured = Path(os.environ.get("XDG_CACHE_HOME", ""))
    directory = configured if configured.is_absolute() else Path.home() / ".cache"
    path = directory / "pi-lanes" / "prices" / f"{crc32(model.encode(errors='replace')):08x}.json"
    # A file that is torn, stale or another model's is simply written again.
    with suppress(OSError, ValueError):
        if (kept := Listing.model_validate_json(path.read_bytes())).question == question:
            return kept
    listing = Listing(question=question)
    if info := _find(seller, name):
        listing = Listing(question=question, window=info.context_window, prices=_prices(info))
    with suppress(OSError, ValueError):
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        path.write_text(listing.model_dump_json())
    return listing


def _edition() -> str:
    """Changes with the installed library, whose version is slow to ask for, and daily, as prices have dates."""
    spec = find_spec("genai_prices")
    assert spec and spec.origin
    data = Path(spec.origin).with_name("data.py")
    status = (data if data.exists() else data.parent).stat()
    return f"{status.st_size} {status.st_mtime_ns} {time.time() // 86400:.0f}"


def _find(seller: str, name: str) -> "ModelInfo | None":
    # The bundled snapshot. Only `UpdatePrices` would use the network.
    from genai_prices.data_snapshot import get_snapshot

    # Gateways put the maker before the name.
    for reference, provider in ((name, seller or None), (name.rpartition("/")[2], None)):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(reference, None, provider, None)[1]
    return None


def _prices(info: "ModelInfo") -> tuple[tuple[int, Price], ...]:
    from datetime import UTC, datetime

    # Where the price depends on the hour, a budget is safe only with the dearest.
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
    """A rate is a number, or a base with tiers."""
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
