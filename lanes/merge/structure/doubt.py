"""The ways in which a merge gives up, and the one choice that never needs to."""

from typing import TypeVar

T = TypeVar("T")


class Doubt(Exception):
    """Structure cannot settle this node. Its lines may still merge, if the changes lie apart."""


class Clash(Exception):
    """The sides contradict each other, however far apart their lines are."""


def pick(base: T | None, ours: T, theirs: T) -> T:
    """The version that changed, as long as the two agree or only one did."""
    if theirs not in (base, ours) and ours != base:
        raise Doubt("both changed it")
    return prefer(base, ours, theirs)


def prefer(base: T | None, ours: T, theirs: T) -> T:
    """The version that changed, and ours if both did. For layout, where either will do."""
    return theirs if ours == base else ours
