"""The whole of the API that extensions have."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar, get_type_hints, overload

from lanes.files import File
from lanes.tools import Arguments, LaneFiles, Outcome, Refusal, Signature, Tool, ToolContext
from lanes.tools.paging import paged
from oplog import Change, Op


@dataclass(frozen=True)
class Call:
    lane: str
    """This is the lane's name."""
    tool: str
    arguments: Mapping[str, Any]
    """The arguments are as the model wrote them, and not yet validated."""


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
"""A strategy takes a path, base, ours and theirs. It returns the merged content, or `None` to pass."""

F = TypeVar("F", bound=Callable[..., Any])


class Files:
    """A lane's files, under the rules of `read` and `write`. Writes take effect together, if the tool returns."""

    def __init__(self, files: LaneFiles) -> None:
        self._files = files
        self._written: dict[str, bytes] = {}

    def read(self, path: str) -> bytes | None:
        path = self._files.resolve(path)
        file = self._files.get(path)
        return self._written.get(path, file.content if file else None)

    def write(self, path: str, content: bytes) -> None:
        path = self._files.writable(path)
        self._files.check_write(path, self._files.get(path), content)
        self._written[path] = content

    async def changes(self) -> tuple[Change, ...]:
        versions = {}
        for path, content in self._written.items():
            old = self._files.get(path)
            versions[path] = (
                await self._files.entry_of(path, old) if old else None,
                File(old.mode if old else "file", content),
            )
        return await self._files.access.contents.store(versions)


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

    @overload
    def tool(self, function: F, *, pure: bool = False) -> F: ...

    @overload
    def tool(self, *, pure: bool = False) -> Callable[[F], F]: ...

    def tool(self, function: Callable[..., Any] | None = None, *, pure: bool = False) -> Callable[..., Any]:
        """Add a tool, or replace the one of that name: `def name(arguments: SomeArguments, files: Files) -> str`.

        A call is never repeated after a crash or by a verification, unless the tool is `pure`: it acts only on `files`.
        """
        if function is None:
            return partial(self.tool, pure=pure)
        arguments = next(iter(get_type_hints(function).values()), None)
        if not (isinstance(arguments, type) and issubclass(arguments, Arguments)):
            raise TypeError(
                f"the first parameter of {function.__name__} must be annotated with a subclass of Arguments"
            )

        # An extension is not an importable module, so pydantic cannot find the names in its annotations alone.
        arguments.model_rebuild(_types_namespace=getattr(function, "__globals__", None))

        async def run(context: ToolContext, given: Arguments) -> Outcome:
            files = Files(context.files)
            try:
                text = await awaited(function(given, files))
            except Refusal:
                raise
            except Exception as error:
                raise Refusal(f"The tool failed: {error!r}") from error
            return replace(
                paged(context.files.access.redact(str(text)) or "Done."), changes=await files.changes()
            )

        signature = Signature(function.__name__, inspect.getdoc(function) or "", arguments)
        self.tools.append(Tool(signature, run, "lane" if pure else "outside"))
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
