"""Where a job's result can go."""

from collections.abc import Callable
from typing import Protocol

from lanes.files import Tree
from oplog import PiError


class ApplyRefused(PiError):
    """The user's files are in the way of a change. None of them was touched."""


class FilesChanging(ApplyRefused):
    """The user's files changed during the delivery, so another attempt may succeed."""


IsChecked = Callable[[Tree], bool]
"""This says whether a tree may be delivered, because the check has run on it or because there is no check."""


def needs_no_check(tree: Tree) -> bool:
    return True


class Destination(Protocol):
    async def deliver(self, is_checked: IsChecked) -> Tree | None:
        """Deliver all of the latest job's merged work, or raise `ApplyRefused` and deliver none of it.

        The destination may have moved on since the job began, so it first works out the tree that it would hold
        afterwards, as changes to the job's base. If `is_checked` is false of that tree, it writes nothing and
        returns the tree, for the caller to check before trying again. Once it has delivered, it returns `None`.
        """
