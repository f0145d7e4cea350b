"""A value computed over a history can be cached for each node, so that only new messages need work."""

from collections.abc import Mapping
from typing import TypeVar

from oplog import History, Message

T = TypeVar("T")


def messages_after_cached(
    history: History, cache: Mapping[History, T]
) -> tuple[list[tuple[History, Message]], T | None]:
    """Find the newest node in `cache`. Return the nodes and messages after it, oldest first, and its cached value."""
    uncached: list[tuple[History, Message]] = []
    node: History | None = history
    while node and node.last:
        if (value := cache.get(node)) is not None:
            return uncached[::-1], value
        uncached.append((node, node.last))
        node = node.earlier
    return uncached[::-1], None
