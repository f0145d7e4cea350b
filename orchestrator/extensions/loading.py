"""The extensions and custom tools that are in force: the user's, and a trusted project's."""

import runpy
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from lanes.files.nesting import TooDeep, load_json
from oplog import ToolCall, UserError, ops
from orchestrator.config import trust
from orchestrator.extensions.api import Block, Call, Confirm, Extension, Rewrite, awaited
from orchestrator.extensions.open_files import keep_until_flushed


@dataclass
class LoadedExtensions(Extension):
    names: list[str] = field(default_factory=list)
    """The extensions' names are logged, since a replay that lacked one would lack its guards too."""
    namespaces: list[object] = field(default_factory=list)
    """An extension's globals live as long as this object, even if it registered nothing."""

    async def decide(
        self, lane: str, name: str, call: ToolCall, confirm: Callable[[str], Awaitable[bool]]
    ) -> ops.Decided:
        """Each hook sees the call as the ones before it have left it."""
        try:
            arguments, rewritten = dict(load_json(call.arguments)), None
        except TooDeep as error:
            return ops.Decided(lane=lane, blocked=f"Invalid arguments for {call.name}: {error}.")
        except (TypeError, ValueError):
            return ops.Decided(
                lane=lane, blocked=f"Invalid arguments for {call.name}: they are not a JSON object."
            )
        for hook in self.hooks:
            try:
                match decision := await awaited(hook(Call(name, call.name, arguments))):
                    case Block():
                        return ops.Decided(lane=lane, blocked=f"Blocked: {decision.reason}")
                    case Confirm():
                        if not await confirm(f"{name}: {decision.question}"):
                            return ops.Decided(lane=lane, blocked="Blocked: the user did not confirm it.")
                    case Rewrite():
                        arguments = dict(decision.arguments)
                        rewritten = orjson.dumps(arguments).decode()
                    case _ if decision is not None:
                        raise TypeError(f"it returned {decision!r}, and not Block, Confirm, Rewrite or None")
            except Exception as error:
                return ops.Decided(
                    lane=lane, blocked=f"Blocked, because the hook {hook.__name__} failed: {error!r}"
                )
        return ops.Decided(lane=lane, arguments=rewritten)


def directories(root: Path | None) -> list[Path]:
    """List the user's directory, and then a trusted project's, which takes precedence."""
    trusted = root is not None and trust.status(root) == "trusted"
    return [trust.user_directory(), *([root / trust.DIRECTORY] if root and trusted else [])]


def tool_files(root: Path | None) -> list[Path]:
    return [path for directory in directories(root) for path in sorted(directory.glob("tools/*.y*ml"))]


def load_extensions(root: Path | None) -> LoadedExtensions:
    loaded = LoadedExtensions()
    for path in tool_files(root):
        from orchestrator.extensions.custom_tools import read_tool  # Its libraries take 70 ms to import.

        loaded.tools.append(read_tool(path).as_tool())
    paths = [path for directory in directories(root) for path in sorted(directory.glob("extensions/*.py"))]
    if paths:
        keep_until_flushed(loaded)
    for path in paths:
        _set_up(path, loaded)
        loaded.names.append(path.name)
    return loaded


def _set_up(path: Path, loaded: LoadedExtensions) -> None:
    try:
        # This runs the source itself, never cached bytecode, which nobody has read and trusted.
        namespace = runpy.run_path(str(path), run_name=f"pi_extension_{path.stem}")
        loaded.namespaces.append(namespace)
        if not callable(setup := namespace.get("setup")):
            raise TypeError("it has no function setup(pi)")
        setup(loaded)
    except (Exception, SystemExit) as error:
        frames = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        line = error.lineno if isinstance(error, SyntaxError) else frames[-1] if frames else 1
        raise UserError(
            f"{path}:{line}: {type(error).__name__}: {error}", hint="Fix the extension, or move it away."
        ) from None
