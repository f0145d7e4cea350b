"""Reading and checking a task file: a list of tool calls that a person wrote."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, ValidationError

from lanes.tools import Tool
from oplog import Step, Value
from orchestrator.extensions.documents import YamlDocument
from orchestrator.extensions.templates import (
    PLACEHOLDER,
    QUOTED_HEREDOC,
    placeholders_in,
    quotes_a_placeholder,
)


class TaskFile(Value):
    model_config = ConfigDict(extra="forbid")

    name: str = ""
    description: str = ""
    steps: tuple[Step, ...] = Field(min_length=1)


def read_task_file(path: Path, tools: Mapping[str, Tool[Any]]) -> TaskFile:
    """Every mistake that can be seen without running it is found before its first step."""
    document = YamlDocument.read(path)
    task = document.as_model(TaskFile, [*TaskFile.model_fields, *Step.model_fields])
    for index, step in enumerate(task.steps):
        if step.tool not in tools:
            raise document.unknown(["steps", index, "tool"], "tool", step.tool, tools)
        earlier = [f"step_{number}.output" for number in range(1, index + 1)]
        for name in placeholders_in(step.input):
            if name.startswith("step") and name not in earlier:
                raise document.unknown(["steps", index, "input"], "earlier output", name, earlier)
        if step.tool == "bash" and quotes_a_placeholder(str(step.input.get("command"))):
            raise document.error(["steps", index, "input"], *QUOTED_HEREDOC)
        known = tools[step.tool].signature.spec().parameters.get("properties", {})
        if stray := next((key for key in step.input if known and key not in known), None):
            raise document.unknown(["steps", index, "input", stray], "input", stray, known)
        arguments = tools[step.tool].signature.arguments
        try:
            arguments.model_validate(step.input)
        except ValidationError as error:
            for fault in sorted(error.errors(), key=lambda each: each["type"] != "extra_forbidden"):
                place = ["steps", index, "input", *fault["loc"]]
                if fault["type"] == "extra_forbidden":
                    raise document.unknown(place, "input", str(place[-1]), ["oldText", "newText"]) from None
                if not (isinstance(fault["input"], str) and PLACEHOLDER.search(fault["input"])):
                    raise document.error(
                        place, f"{place[-1]}: {fault['msg']}.", "Correct the step's input."
                    ) from None
    return task
