"""What a lane works with. The orchestrator supplies it, and all of a job's lanes share it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from lanes.agent.state import LaneState
from lanes.files.contents import Contents
from lanes.files.redaction import Redactor
from lanes.git.ignored import IgnoredFiles
from lanes.models import Model
from lanes.workspace import Workspace
from oplog import Change, Op, Preamble, Settings, ToolCall

if TYPE_CHECKING:
    from lanes.tools.tool import Tool


class Journal(Protocol):
    def record(self, op: Op) -> None:
        """Append the op, and fold it into the state."""

    async def sync(self) -> None:
        """Make every recorded op durable. Call it before anything that depends on one leaves the process."""


class Supervisor(Protocol):
    """Stands around every tool call. Raising `Refusal` makes that the call's result."""

    async def admit(self, lane: LaneState, call: ToolCall) -> ToolCall:
        """The call that is to run."""

    async def approve(self, call: ToolCall, changes: tuple[Change, ...]) -> None:
        """Before its changes are logged."""

    async def changed(self) -> None:
        """After they are."""


@dataclass(frozen=True, kw_only=True)
class Runtime:
    journal: Journal
    supervisor: Supervisor
    settings: Settings
    preamble: Preamble
    model: Model
    tools: Mapping[str, "Tool[Any]"]
    strategies: Sequence[tuple[str, Callable[[str, bytes, bytes, bytes], bytes | None]]]
    """Extensions' ways to merge, each for a glob."""
    contents: Contents
    ignored: IgnoredFiles
    workspace: Workspace
    redact: Redactor
    objection: Callable[[LaneState, str], str | None]
    """Why a lane may not change a path, if it may not."""
    permit: Callable[[str, str], Awaitable[None]]
    """Called with a lane's ID and a command. Raises `UserError` unless it may run."""
    on_notice: Callable[[str], None]
    on_text: Callable[[str, str], None]
    """Called with a lane's ID and a piece of the reply that it is receiving."""
