"""How a job divides into lanes."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from oplog.audits import Excerpt
from oplog.values import OsText, Text, Value


class LaneSpec(Value):
    name: str
    task: Text = ""
    files: tuple[OsText, ...] = ()
    """Globs that the lane locks."""
    after: tuple[str, ...] = ()
    check: OsText | None = None
    run: OsText | None = None
    """A command in place of a model."""
    context: Literal["fork", "fresh"] = "fork"
    model: str | None = None
    attached: tuple[Excerpt, ...] = ()
    """Text that goes with its task."""
    reviews: tuple[str, ...] = ()
    """The fingerprints of the findings that it is to judge."""


class Plan(Value):
    lanes: tuple[LaneSpec, ...]
    brief: Text = ""
    check: OsText | None = None


class Step(Value):
    """One of a task file's."""

    model_config = ConfigDict(extra="forbid")

    tool: str
    input: dict[str, Any] = Field(default_factory=dict)
    name: str = ""
    description: str = ""
