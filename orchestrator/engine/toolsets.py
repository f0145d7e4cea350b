"""Groups of tools that are opened when a job starts running, and closed when it stops."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from lanes.tools import BASIC_TOOLS, Signature, Tool
from orchestrator.engine.rounds import Engine


@dataclass(frozen=True)
class Toolset:
    signatures: Sequence[Signature[Any]]
    """The signatures go into the job's first op, so they are known before the tools are opened."""
    open: Callable[[Engine], AbstractAsyncContextManager[Iterable[Tool[Any]]]]

    @classmethod
    def of(cls, *tools: Tool[Any]) -> "Toolset":
        """Group tools that need no setting up."""
        return cls([tool.signature for tool in tools], lambda engine: nullcontext(tools))


BASIC_TOOLSET = Toolset.of(*BASIC_TOOLS)
