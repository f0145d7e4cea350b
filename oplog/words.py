"""Small pieces of wording that messages share."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def one_line(text: str, most: int) -> str:
    return clipped(" ".join(text[: most * 4].split()), most)


def exit_status(status: int | None) -> str:
    return "timed out" if status is None else f"exit status {status}"


def nearest(word: str, valid: Iterable[str], *, similarity_min: float = 0) -> str | None:
    """Guess which valid name a misspelt word stands for. Similarity runs from 0 to 1."""
    # Swapped letters are the commonest typo, so a name with the same letters comes first.
    scores = {
        name: (sorted(name) == sorted(word), SequenceMatcher(None, word, name).ratio()) for name in valid
    }
    similar = (name for name, (_, similarity) in scores.items() if similarity >= similarity_min)
    return max(similar, key=scores.__getitem__, default=None)
