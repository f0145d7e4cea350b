"""What the model says: the same steps to every harness, in the names of that harness's own tools."""

import re
from dataclasses import dataclass
from typing import Any, Protocol

from . import workload
from .workload import Workload

_CALL_ID = re.compile(r"call_(parent|\d+)_(\d+)_\d+")
_TASK = re.compile(r"Update the values in src/part_(\d+)\.py")


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict[str, Any]


class Dialect(Protocol):
    def read(self, path: str) -> Call: ...

    def edit(self, path: str, old: str, new: str) -> Call: ...

    def delegate(self, work: Workload) -> list[Call]: ...


@dataclass(frozen=True)
class Position:
    worker: int | None
    """None for the parent."""
    turn: int

    @classmethod
    def of(cls, messages: list[dict[str, Any]]) -> "Position":
        """Reads from the end, so that a long history costs nothing and an inherited one does not mislead."""
        for message in reversed(messages):
            if answered := _CALL_ID.fullmatch(message.get("tool_call_id", "")):
                return cls(None if answered[1] == "parent" else int(answered[1]), int(answered[2]) + 1)
            if message["role"] == "user" and (assigned := _TASK.search(str(message["content"]))):
                return cls(int(assigned[1]), 0)
        return cls(None, 0)

    def call_id(self, index: int) -> str:
        return f"call_{'parent' if self.worker is None else self.worker}_{self.turn}_{index}"


@dataclass(frozen=True)
class Script:
    dialect: Dialect
    work: Workload

    def calls(self, at: Position) -> list[Call]:
        """With none, the agent answers."""
        if at.worker is None:
            return self.dialect.delegate(self.work) if at.turn == 0 else []
        if at.turn >= self.work.turns - 1:
            return []
        if at.turn == 0:
            return [self.dialect.read(workload.path(at.worker))]
        return [self.dialect.edit(workload.path(at.worker), *workload.edit(at.turn - 1))]
