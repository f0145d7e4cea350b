"""Folds over a history that resume where an earlier one stopped."""

from collections.abc import Mapping
from typing import TypeVar

from oplog import History, Message

T = TypeVar("T")


def since_known(
    history: History, known: Mapping[History, T]
) -> tuple[list[tuple[History, Message]], T | None]:
    """The nodes after the newest one in `known`, oldest first, and what is known of that one."""
    unseen: list[tuple[History, Message]] = []
    node: History | None = history
    while node and node.last:
        if (value := known.get(node)) is not None:
            return unseen[::-1], value
        unseen.append((node, node.last))
        node = node.earlier
    return unseen[::-1], None
