"""Counts and lists as they read in a message."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def nearest(word: str, valid: Iterable[str], *, similarity_min: float = 0) -> str | None:
    """Guess which valid name a misspelt word stands for. Similarity runs from 0 to 1."""
    # Swapped letters are the commonest typo, so a name with the same letters comes first.
    scores = {
        name: (sorted(name) == sorted(word), SequenceMatcher(None, word, name).ratio()) for name in valid
    }
    similar = (name for name, (_, similarity) in scores.items() if similarity >= similarity_min)
    return max(similar, key=scores.__getitem__, default=None)
