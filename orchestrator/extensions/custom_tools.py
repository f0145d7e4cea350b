"""Tools that are a YAML file: a schema and a command. They run confined, like `bash`."""

import json
import re
import shlex
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import trio
from jsonschema import Draft202012Validator, SchemaError
from pydantic import ConfigDict, Field
from referencing import Registry
from referencing.exceptions import Unresolvable

from lanes.files.nesting import load_json
from lanes.tools import Arguments, Refusal, Signature, Tool, ToolContext
from lanes.tools.bash import BashArguments, authorize_bash, bash
from oplog import ToolSpec, Value
from orchestrator.extensions.documents import YamlDocument
from orchestrator.extensions.templates import PLACEHOLDER, QUOTED_HEREDOC, bind, quotes_a_placeholder

EXPORTED_BYTES_MAX = 30_000
"""A larger variable is not exported, since the kernel refuses to start a program with a huge environment."""

_RATE = re.compile(r"([1-9]\d*)(?:\s*(?:/|per)\s*(s|sec|second|m|min|minute|h|hour))?")
_PERIODS_S = {"s": 1, "m": 60, "h": 3600}


class _AnyArguments(Arguments):
    model_config = ConfigDict(extra="allow")


@dataclass(frozen=True)
class _SchemaSignature(Signature[_AnyArguments]):
    schema: dict[str, Any]

    def parse(self, arguments: str) -> _AnyArguments:
        """No type limits the depth of these arguments."""
        given = super().parse(arguments)
        try:
            load_json(arguments, json.loads)
        except ValueError as error:
            raise Refusal(f"Invalid arguments for {self.name}: {error}.") from None
        return given

    def spec(self) -> ToolSpec:
        return ToolSpec(name=self.name, description=self.description, parameters=self.schema)


class CustomTool(Value):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    description: str
    input_schema: dict[str, Any] = Field(default_factory=dict)
    command: str | list[str]
    rate_limit: int | str | None = None

    @property
    def template(self) -> str:
        return self.command if isinstance(self.command, str) else shlex.join(self.command)

    def as_tool(self) -> Tool[_AnyArguments]:
        schema = {"type": "object", "properties": {}, **self.input_schema}
        # With an empty registry, a `$ref` cannot make a request.
        validator = Draft202012Validator(schema, registry=Registry())
        starts = deque[float]()
        turn = trio.Lock()

        def as_bash(given: _AnyArguments) -> BashArguments:
            properties = schema["properties"]
            defaults = {
                name: each["default"]
                for name, each in properties.items()
                if isinstance(each, dict) and "default" in each
            }
            arguments = {**defaults, **given.model_dump()}
            try:
                fault = next(validator.iter_errors(arguments), None)
            except Unresolvable as error:
                raise Refusal(f"The schema of {self.name} is faulty: {error}") from None
            except RecursionError:
                raise Refusal(
                    f"The schema of {self.name} refers to itself too often to check these arguments."
                ) from None
            if fault:
                place = ".".join(map(str, fault.path)) or "arguments"
                raise Refusal(f"Invalid arguments for {self.name}. {place}: {fault.message}")
            return BashArguments(command=self._script(arguments, list(properties)), timeout=None)

        async def authorize(context: ToolContext, given: _AnyArguments) -> None:
            arguments = as_bash(given)
            if rate := _RATE.fullmatch(str(self.rate_limit)):
                async with turn:
                    if len(starts) >= int(rate[1]):
                        await trio.sleep_until(starts.popleft() + _PERIODS_S[(rate[2] or "m")[0]])
                    starts.append(trio.current_time())
            await authorize_bash(context, arguments)

        signature = _SchemaSignature(self.name, self.description, _AnyArguments, schema)
        return Tool(signature, lambda context, given: bash(context, as_bash(given)), "sandbox", authorize)

    def _script(self, arguments: dict[str, Any], declared: list[str]) -> str:
        given = {name: arguments.get(name, "") for name in declared}
        values = {
            name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()
        }
        variables = {
            f"PI_ARG_{re.sub(r'[^A-Za-z0-9]', '_', name).upper()}": value for name, value in values.items()
        }
        variables["PI_ARGS"] = json.dumps(arguments)
        lines = (
            f"{'export ' if len(value) < EXPORTED_BYTES_MAX else ''}{name}={shlex.quote(value)}"
            for name, value in variables.items()
        )
        return "\n".join([*lines, 'exec <<<"$PI_ARGS"', bind(self.template, values)])


def read_tool(path: Path) -> CustomTool:
    document = YamlDocument.read(path)
    tool = document.as_model(CustomTool, CustomTool.model_fields)
    try:
        Draft202012Validator.check_schema(tool.input_schema)
    except SchemaError as error:
        raise document.error(
            ["input_schema", *error.path], f"{error.message}.", "input_schema is a JSON Schema."
        ) from None
    declared = tool.input_schema.get("properties", {})
    if stray := next(
        (name for name in PLACEHOLDER.findall(tool.template) if name not in declared and name[0] != "."), None
    ):
        raise document.unknown(["command"], "argument", stray, declared)
    if quotes_a_placeholder(tool.template):
        raise document.error(["command"], *QUOTED_HEREDOC)
    if tool.rate_limit is not None and not _RATE.fullmatch(str(tool.rate_limit)):
        raise document.error(["rate_limit"], f"{tool.rate_limit!r} is not a rate.", "Write it as 10/minute.")
    return tool
