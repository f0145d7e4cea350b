"""The whole of the API that extensions have."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_type_hints

from lanes.agent.state import LaneState
from lanes.files.redaction import gains_placeholder, placeholder_objection
from lanes.files.tree import File
from lanes.runtime import Runtime
from lanes.tools import Arguments, Outcome, Refusal, Tool
from lanes.tools.files import entry_of, writable
from lanes.tools.paging import page
from lanes.tools.paths import LaneFiles
from lanes.tools.tool import Signature
from oplog import Change, Op


@dataclass(frozen=True)
class Call:
    lane: str
    """Its name."""
    tool: str
    arguments: Mapping[str, Any]
    """As the model wrote them, so not yet validated."""


@dataclass(frozen=True)
class Block:
    reason: str


@dataclass(frozen=True)
class Confirm:
    question: str


@dataclass(frozen=True)
class Rewrite:
    arguments: Mapping[str, Any]


Decision = Block | Confirm | Rewrite | None
Hook = Callable[[Call], Decision | Awaitable[Decision]]
Strategy = Callable[[str, bytes, bytes, bytes], bytes | None]
"""From a path, base, ours and theirs to the merged content, or `None` to leave it to the next rung."""

F = TypeVar("F", bound=Callable[..., Any])


class Files:
    """A lane's files, under the rules of `read` and `write`. Writes take effect together, if the tool returns."""

    def __init__(self, runtime: Runtime, lane: LaneState) -> None:
        self._runtime, self._lane = runtime, lane
        self._files = LaneFiles(runtime, lane.tree)
        self._written: dict[str, bytes] = {}

    def read(self, path: str) -> bytes | None:
        path = self._files.resolve(path)
        file = self._files.get(path)
        return self._written.get(path, file.content if file else None)

    def write(self, path: str, content: bytes) -> None:
        _, path = writable(self._runtime, self._lane, path)
        if (old := self._files.get(path)) is None:
            self._files.make_room_for(path)
        if gains_placeholder(old.content if old else b"", content):
            raise Refusal(placeholder_objection(path))
        self._written[path] = content

    async def changes(self) -> tuple[Change, ...]:
        versions = {}
        for path, content in self._written.items():
            old = self._files.get(path)
            versions[path] = (
                await entry_of(self._files, path, old) if old else None,
                File(old.mode if old else "file", content),
            )
        return await self._runtime.contents.store(versions)


@dataclass
class Extension:
    """Each method is a decorator. What is registered applies in every lane."""

    hooks: list[Hook] = field(default_factory=list)
    tools: list[Tool[Any]] = field(default_factory=list)
    strategies: list[tuple[str, Strategy]] = field(default_factory=list)
    observers: list[Callable[[Op], None]] = field(default_factory=list)

    def on_call(self, hook: Hook) -> Hook:
        """Block, confirm or rewrite a tool call, or return `None` to let it be. Raising blocks it."""
        self.hooks.append(hook)
        return hook

    def tool(self, function: F) -> F:
        """Add a tool, or replace the one of that name: `def name(arguments: SomeArguments, files: Files) -> str`."""
        arguments = next(iter(get_type_hints(function).values()), None)
        if not (isinstance(arguments, type) and issubclass(arguments, Arguments)):
            raise TypeError(
                f"the first parameter of {function.__name__} must be annotated with a subclass of Arguments"
            )

        async def run(runtime: Runtime, lane: LaneState, given: Arguments) -> Outcome:
            files = Files(runtime, lane)
            try:
                text = await awaited(function(given, files))
            except Refusal:
                raise
            except Exception as error:
                raise Refusal(f"The tool failed: {error!r}") from error
            return Outcome(page(runtime.redact(str(text)) or "Done.", None), await files.changes())

        self.tools.append(Tool(Signature(function.__name__, inspect.getdoc(function) or "", arguments), run))
        return function

    def merge(self, glob: str) -> Callable[[Strategy], Strategy]:
        """Settle conflicts in the matching files, at the rung of the user's rules."""

        def register(strategy: Strategy) -> Strategy:
            self.strategies.append((glob, strategy))
            return strategy

        return register

    def on_op(self, observer: Callable[[Op], None]) -> Callable[[Op], None]:
        """See each op as it is logged."""
        self.observers.append(observer)
        return observer


async def awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
