"""How the engine is watched and consulted. It never prints: displays only listen."""

from collections.abc import Sequence

from oplog import Change, Op
from orchestrator.record import Record


class Observer:
    """Override what you need. As it stands, it shows nothing and confirms nothing but plans."""

    def on_open(self, record: Record) -> None:
        """This process has become a session's writer. `record` stays up to date from here on."""

    def on_op(self, record: Record, op: Op) -> None:
        """`op` has been logged, and `record` already reflects it."""

    def on_text(self, lane: str, text: str) -> None:
        """A piece of the reply that a lane is receiving."""

    def on_check_output(self, output: bytes) -> None:
        """A piece of what the combined check is printing."""

    def on_notice(self, text: str) -> None:
        """Something that the user should know, which does not stop the run."""

    async def confirm_plan(self, description: str) -> bool:
        return True

    async def confirm_changes(self, record: Record, changes: Sequence[Change]) -> bool:
        """Asked in a conversation, before a tool's changes are made. `record.contents` has their text."""
        return False

    async def confirm(self, action: str) -> bool:
        """Asked in `confirm` mode, and about a model's commands where there is no sandbox."""
        return False
