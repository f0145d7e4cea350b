"""The extensions and custom tools that are in force: the user's, and a trusted project's."""

import sys
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

import orjson

from oplog import ToolCall, UserError, ops
from orchestrator import trust
from orchestrator.extensions.api import Block, Call, Confirm, Extension, Rewrite, awaited


@dataclass
class Addons(Extension):
    names: list[str] = field(default_factory=list)
    """Of the extensions. They are logged, since a replay without one would run with less of a guard."""

    async def decide(
        self, lane: str, name: str, call: ToolCall, confirm: Callable[[str], Awaitable[bool]]
    ) -> ops.Decided:
        """Each hook sees the call as the ones before it have left it."""
        try:
            arguments, rewritten = dict(orjson.loads(call.arguments)), None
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
    """The later outranks the earlier."""
    trusted = root is not None and trust.standing(root) == "trusted"
    return [trust.user_directory(), *([root / trust.DIRECTORY] if root and trusted else [])]


def tool_files(root: Path | None) -> list[Path]:
    return [path for directory in directories(root) for path in sorted(directory.glob("tools/*.y*ml"))]


def load(root: Path | None) -> Addons:
    addons = Addons()
    for path in tool_files(root):
        from orchestrator.extensions.custom_tools import read_tool

        addons.tools.append(read_tool(path).as_tool())
    for directory in directories(root):
        for path in sorted(directory.glob("extensions/*.py")):
            _set_up(path, addons)
            addons.names.append(path.name)
    return addons


def _set_up(path: Path, addons: Addons) -> None:
    module = ModuleType(f"pi_extension_{path.stem}")
    module.__file__ = str(path)
    # Pydantic and dataclasses look a class's module up here.
    sys.modules[module.__name__] = module
    try:
        # From its source, never from cached bytecode, which nobody has read and trusted.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        if not callable(getattr(module, "setup", None)):
            raise TypeError("it has no function setup(pi)")
        module.setup(addons)
    except (Exception, SystemExit) as error:
        frames = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        line = error.lineno if isinstance(error, SyntaxError) else frames[-1] if frames else 1
        raise UserError(
            f"{path}:{line}: {type(error).__name__}: {error}", hint="Mend the extension, or move it away."
        ) from None
