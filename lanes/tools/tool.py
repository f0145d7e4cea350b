"""What a tool is: its signature for the model, what it may use, and what it returns."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from pydantic import ConfigDict, ValidationError

from lanes.files import Refusal, Tree
from lanes.tools.commands import CommandRunner, CompletedCommand
from lanes.tools.paths import LaneFiles
from oplog import Change, Finding, Ruling, Sandbox, ToolCall, ToolResult, ToolSpec, Value, ops


@dataclass(frozen=True, slots=True)
class ToolContext:
    """What a tool may use during one call."""

    files: LaneFiles
    commands: CommandRunner
    timeout_s: float
    """A command gets this long, unless the model asks for another timeout."""
    seconds_left: float
    """The lane reaches its deadline after this long."""
    scratch_lost: bool
    start: Tree | None = None
    """The lane was given this tree."""


class Arguments(Value):
    model_config = ConfigDict(extra="forbid")


@dataclass(frozen=True, slots=True)
class Outcome:
    text: str
    changes: tuple[Change, ...] = ()
    error: bool = False
    status: int | None = None
    seconds: float = 0
    output_length: int | None = None
    findings: tuple[Finding, ...] | None = None
    rulings: tuple[Ruling, ...] | None = None
    truncated: bool = False
    saved_output: str | None = None
    dropped: dict[str, str] | None = None
    setup_failed: bool = False

    @classmethod
    def of_command(cls, done: CompletedCommand, ending: str) -> "Outcome":
        return cls(
            "\n".join(filter(None, [done.output, f"[{ending}]"])),
            done.changes,
            error=done.status != 0 or bool(done.objection),
            status=done.status,
            seconds=done.seconds,
            output_length=len(done.printed),
            truncated=done.saved_output is not None,
            saved_output=done.saved_output,
            dropped=done.dropped,
            setup_failed=done.setup_failed,
        )

    def as_op(self, lane: str, call: ToolCall) -> ops.Performed:
        result = ToolResult(
            call=call.id,
            text=self.text,
            error=self.error,
            output_length=self.output_length,
            truncated=self.truncated or None,
        )
        return ops.Performed(
            lane=lane,
            tool=call.name,
            result=result,
            changes=self.changes,
            status=self.status,
            saved_output=self.saved_output,
            dropped=self.dropped,
            setup_failed=self.setup_failed or None,
            seconds=self.seconds,
            findings=self.findings,
            rulings=self.rulings,
        )


A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Signature(Generic[A]):
    """A tool as the model knows it."""

    name: str
    description: str
    arguments: type[A]

    def parse(self, arguments: str) -> A:
        try:
            return self.arguments.model_validate_json(arguments)
        except ValidationError as error:
            faults = [
                f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}"
                for fault in error.errors()
            ]
            raise Refusal(f"Invalid arguments for {self.name}. {'; '.join(faults[:5])}") from None

    def spec(self) -> ToolSpec:
        schema = self.arguments.model_json_schema()
        return ToolSpec(
            name=self.name, description=self.description, parameters=_lean(schema, schema.get("$defs", {}))
        )


@dataclass(frozen=True)
class Tool(Generic[A]):
    signature: Signature[A]
    run: Callable[[ToolContext, A], Awaitable[Outcome | ops.Ended]]
    effects: Literal["lane", "sandbox", "outside"] = "lane"
    """The tool acts only on the lane's files, as far as the sandbox allows, or always outside the lane."""
    authorize: Callable[[ToolContext, A], Awaitable[None]] | None = None
    """This runs before the tool has any effect, and raises `Refusal` or `UserError` to stop the call."""
    changes_are_made: bool = False
    """True if the changes that the tool reports are already in the user's files, so it is too late to refuse them."""

    def reaches_outside(self, sandbox: Sandbox) -> bool:
        return self.effects == "outside" or (self.effects == "sandbox" and sandbox.reaches_outside)


def _lean(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Strip a schema to what the model needs. Every request pays for it, and some servers reject `$ref` and `anyOf`."""
    if "$ref" in schema:
        return _lean(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        schema = {**schema, **schema["anyOf"][0]}
    lean: dict[str, Any] = {
        key: schema[key] for key in ("type", "description", "enum", "required") if key in schema
    }
    if "items" in schema:
        lean["items"] = _lean(schema["items"], definitions)
    if "properties" in schema:
        lean["properties"] = {name: _lean(part, definitions) for name, part in schema["properties"].items()}
    return lean
