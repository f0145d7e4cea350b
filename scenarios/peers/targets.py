"""The kinds of target, each judged from the measurements."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from .measure import Measurement

OURS = "pi-lanes"

Quantity = Literal["wall_s", "memory_mb", "stored_mb"]
Medians = Mapping[tuple[str, str], Measurement]
"""By case and harness."""

_NOUNS = {"wall_s": "time", "memory_mb": "memory", "stored_mb": "storage"}


@dataclass(frozen=True)
class Verdict:
    measure: str
    target: str
    value: float | None
    """None when a run that it needs failed or was left out."""
    unit: str
    met: bool


@dataclass(frozen=True)
class Faster:
    than: str
    times: float

    def judge(self, case: str, medians: Medians) -> Verdict:
        ratio = _ratio("wall_s", medians.get((case, self.than)), medians.get((case, OURS)))
        met = ratio is not None and ratio >= self.times
        return Verdict(f"speed against {self.than}", f"at least {self.times:g}×", ratio, "×", met)


@dataclass(frozen=True)
class Share:
    quantity: Quantity
    of: str
    at_most: float
    case: str | None = None
    """Where to find the other figure, if not in the same case."""

    def judge(self, case: str, medians: Medians) -> Verdict:
        ratio = _ratio(self.quantity, medians.get((case, OURS)), medians.get((self.case or case, self.of)))
        met = ratio is not None and ratio <= self.at_most
        measure = f"{_NOUNS[self.quantity]} against {self.case or self.of}"
        return Verdict(measure, f"at most {self.at_most:g}×", ratio, "×", met)


@dataclass(frozen=True)
class Under:
    quantity: Literal["memory_mb", "stored_mb"]
    limit_mb: float

    def judge(self, case: str, medians: Medians) -> Verdict:
        ours = medians.get((case, OURS))
        value = getattr(ours, self.quantity) if ours else None
        met = value is not None and value < self.limit_mb
        return Verdict(_NOUNS[self.quantity], f"under {self.limit_mb:g} MB", value, " MB", met)


Target = Faster | Share | Under


def _ratio(quantity: Quantity, above: Measurement | None, below: Measurement | None) -> float | None:
    return getattr(above, quantity) / getattr(below, quantity) if above and below else None
