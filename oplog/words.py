"""Counts and lists as they read in a message."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def nearest(word: str, valid: Iterable[str]) -> str | None:
    """The likeliest meaning of a misspelt name. Swapped letters are the commonest slip."""
    return max(
        valid,
        key=lambda name: (sorted(name) == sorted(word), SequenceMatcher(None, word, name).ratio()),
        default=None,
    )
