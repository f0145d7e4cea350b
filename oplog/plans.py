"""How a job divides into lanes."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from oplog.audits import Excerpt
from oplog.values import OsText, Text, Value


class LaneSpec(Value):
    name: str
    task: Text = ""
    files: tuple[OsText, ...] = ()
    """The lane locks the files that these globs match."""
    after: tuple[str, ...] = ()
    check: OsText | None = None
    run: OsText | None = None
    """The lane runs this command, and uses no model."""
    context: Literal["fork", "fresh"] = "fork"
    model: str | None = None
    attached: tuple[Excerpt, ...] = ()
    """The text of these files is sent with the task."""
    reviews: tuple[str, ...] = ()
    """The lane judges the findings that have these fingerprints."""

    @property
    def driver(self) -> str:
        """Name what does the lane's work, as a key of the engine's table of drivers."""
        return "command" if self.run else "model"

    @property
    def label(self) -> str:
        """Say what the lane does, for display."""
        return f"$ {self.run}" if self.run else self.task

    @property
    def only_reads(self) -> bool:
        return bool(self.attached or self.reviews)


class SweepScope(Value):
    globs: tuple[OsText, ...]
    sampled: bool = False
    """True if the lanes were given only some of the files that match."""


class Plan(Value):
    lanes: tuple[LaneSpec, ...]
    brief: Text = ""
    check: OsText | None = None
    sweep: SweepScope | None = None


class Step(Value):
    """One step of a task file."""

    model_config = ConfigDict(extra="forbid")

    tool: str
    input: dict[str, Any] = Field(default_factory=dict)
    name: str = ""
    description: str = ""
