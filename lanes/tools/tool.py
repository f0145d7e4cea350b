"""What a tool is, and how a call reaches one."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import ConfigDict, ValidationError

from lanes.agent.state import LaneState
from lanes.files.disk import FILE_BYTES_MAX, TooLarge
from lanes.files.refusal import Refusal
from lanes.runtime import Runtime
from oplog import Change, ToolCall, ToolSpec, UserError, Value, ops
from oplog.audits import Finding, Ruling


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
    run: Callable[[Runtime, LaneState, A], Awaitable[Outcome | ops.Ended]]


async def perform(runtime: Runtime, lane: LaneState, call: ToolCall) -> Outcome | ops.Ended:
    tool = runtime.tools.get(call.name)
    if tool is None:
        return Outcome(
            f"There is no tool {call.name!r}. The tools are: {', '.join(runtime.tools)}.", error=True
        )
    try:
        call = await runtime.supervisor.admit(lane, call)
        outcome = await tool.run(runtime, lane, tool.signature.parse(call.arguments))
        if isinstance(outcome, Outcome) and outcome.changes:
            await runtime.supervisor.approve(call, outcome.changes)
        return outcome
    except Refusal as refusal:
        return Outcome(str(refusal), error=True)
    except UserError as error:
        # Only the user can mend it, but the model may get by without this call.
        runtime.on_notice(f"{error.message} {error.hint}")
        return Outcome(f"{error.message} {error.hint}", error=True)
    except TooLarge as error:
        return Outcome(f"{error} is over the limit of {FILE_BYTES_MAX >> 20} MB for a file.", error=True)


def _lean(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Only what the model needs: every request pays for it, and some servers reject `$ref` and `anyOf`."""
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
