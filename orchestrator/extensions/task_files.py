"""Task files: steps that a person wrote, which take the place of the model in the ordinary loop."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, ValidationError

from lanes.agent.state import LaneState
from lanes.models import Failure, Request, Response
from lanes.tools import Tool
from oplog import Reply, ToolCall, ToolResult, Usage, Value
from oplog.plans import Step
from orchestrator.extensions.documents import Document
from orchestrator.extensions.templates import PLACEHOLDER, QUOTED_HEREDOC, bind, quotes_a_placeholder

MODEL = "task-file"

_REFERENCE = re.compile(r"step_([1-9]\d*)\.output")
_WAS_CUT = re.compile(r"^\[(Cut\. All \d+ lines|Lines \d+-\d+ of \d+\. Go on|This line is cut)", re.MULTILINE)


class TaskFile(Value):
    model_config = ConfigDict(extra="forbid")

    name: str = ""
    description: str = ""
    steps: tuple[Step, ...] = Field(min_length=1)


def read_task_file(path: Path, tools: Mapping[str, Tool[Any]]) -> TaskFile:
    """Every mistake that can be seen without running it is found before its first step."""
    document = Document.read(path)
    task = document.as_model(TaskFile, [*TaskFile.model_fields, *Step.model_fields])
    for index, step in enumerate(task.steps):
        if step.tool not in tools:
            raise document.unknown(["steps", index, "tool"], "tool", step.tool, tools)
        earlier = [f"step_{number}.output" for number in range(1, index + 1)]
        for name in (name for text in _texts(step.input) for name in PLACEHOLDER.findall(text)):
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


class Steps:
    """Stands where a model would. It asks for the first step that has not succeeded."""

    def __init__(self, steps: Sequence[Step], lane: LaneState, first: int) -> None:
        self._steps, self._lane = steps, lane
        self._first = first
        """How many messages of the lane's history came before this job."""

    async def reply(self, request: Request) -> Response | Failure:
        results = [each for each in request.history.messages()[self._first :] if isinstance(each, ToolResult)]
        outputs = [each.text[: each.output_length] for each in results if not each.error]
        number = len(outputs) + 1
        # A replay begins with no turns, and tries the step again.
        if results and results[-1].error and self._lane.turns:
            return Failure("rejected", f"Step {number} failed: {results[-1].text}")
        if number > len(self._steps):
            return Response(Reply(model=MODEL, text=outputs[-1] or "Done."), Usage())
        step = self._steps[number - 1]
        used = {
            name: outputs[int(found[1]) - 1]
            for text in _texts(step.input)
            for name in PLACEHOLDER.findall(text)
            if (found := _REFERENCE.fullmatch(name))
        }
        if cut := next((name for name, output in used.items() if _WAS_CUT.search(output)), None):
            return Failure(
                "rejected", f"Step {number} needs {cut}, which was too long to keep whole. Pass it in a file."
            )
        arguments = {
            key: bind(value, used) if (step.tool, key) == ("bash", "command") else _filled(value, used)
            for key, value in step.input.items()
        }
        call = ToolCall(
            id=f"step_{number}_{len(results)}", name=step.tool, arguments=json.dumps(arguments, default=str)
        )
        return Response(Reply(model=MODEL, calls=(call,)), Usage())

    async def release(self, lane: str) -> None:
        pass


def _filled(value: Any, outputs: Mapping[str, str]) -> Any:
    """In one pass, so that an output which looks like a placeholder stays as it is."""
    match value:
        case str():
            return PLACEHOLDER.sub(lambda found: outputs.get(found[1], found[0]), value)
        case list():
            return [_filled(item, outputs) for item in value]
        case dict():
            return {key: _filled(item, outputs) for key, item in value.items()}
        case _:
            return value


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _texts(item)
