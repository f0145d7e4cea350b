"""What a lane works with. The orchestrator supplies it, and all of a job's lanes share it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from lanes.contents import Contents
from lanes.git.ignored import IgnoredFiles
from lanes.models import Model
from lanes.redaction import Redactor
from lanes.state import LaneState
from lanes.workspace import Workspace
from oplog import Op, Preamble, Settings

if TYPE_CHECKING:
    from lanes.tools.tool import Tool


class Journal(Protocol):
    def record(self, op: Op) -> None:
        """Append the op, and fold it into the state."""

    async def sync(self) -> None:
        """Make every recorded op durable. Call it before anything that depends on one leaves the process."""


@dataclass(frozen=True, kw_only=True)
class Runtime:
    journal: Journal
    settings: Settings
    preamble: Preamble
    model: Model
    tools: Mapping[str, "Tool[Any]"]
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
