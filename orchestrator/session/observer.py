"""How the engine is watched and consulted. It never prints: displays only listen."""

from collections.abc import Sequence

from oplog import Change, Op
from orchestrator.session.record import SessionRecord


class Observer:
    """Override what you need. This base class shows nothing, and confirms plans but nothing else."""

    def on_open(self, record: SessionRecord) -> None:
        """This process has become a session's writer. `record` stays up to date from here on."""

    def on_op(self, record: SessionRecord, op: Op) -> None:
        """`op` has been logged, and `record` already reflects it."""

    def on_text(self, lane: str, text: str) -> None:
        """A lane has received another piece of its reply."""

    def on_check_output(self, output: bytes) -> None:
        """The check on the combined tree has printed more."""

    def on_notice(self, text: str) -> None:
        """The user should know of something that does not stop the run."""

    async def confirm_plan(self, description: str) -> bool:
        return True

    async def confirm_changes(self, record: SessionRecord, changes: Sequence[Change]) -> bool:
        """A conversation asks this before a tool's changes are made. `record.contents` has their text."""
        return False

    async def confirm(self, action: str) -> bool:
        """A job asks this in `confirm` mode, and before a model's command that has no sandbox."""
        return False
