"""This module picks one of three versions of a value, and defines the errors that end a merge."""

from typing import TypeVar

T = TypeVar("T")


class AmbiguousMerge(Exception):
    """This node cannot be merged by structure. A merge by lines may still work, if the changes are apart."""


class Contradiction(Exception):
    """The sides contradict each other however far apart their changes are, so no merge by lines is tried."""


def pick_or_raise(base: T | None, ours: T, theirs: T) -> T:
    """Return the version that changed. Raise if both sides changed it in different ways."""
    if theirs not in (base, ours) and ours != base:
        raise AmbiguousMerge("both changed it")
    return pick_or_ours(base, ours, theirs)


def pick_or_ours(base: T | None, ours: T, theirs: T) -> T:
    """Return the version that changed, or ours if both did. This suits layout, where either will do."""
    return theirs if ours == base else ours
