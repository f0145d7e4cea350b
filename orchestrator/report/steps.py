"""A lane's ops as the steps of a transcript."""

from typing import Any

import orjson

from lanes.files import PLACEHOLDER
from oplog import Change, Op, ToolCall, ops
from orchestrator.report.model import Call, FileDiff, Step
from orchestrator.report.screen import Screen
from orchestrator.views import describe_op


def changes_to_show(op: Op) -> tuple[Change, ...]:
    """Of an apply there are none: they are the job's result, which is shown apart."""
    return op.changes if isinstance(op, ops.Performed | ops.Ran | ops.Forked | ops.Merged) else ()


def step(op: Op, screen: Screen, diffs: list[FileDiff]) -> Step:
    op = _ready_to_cut(op, screen)
    told, reply = describe_op(op), op.reply if isinstance(op, ops.Replied) else None
    return Step(
        id=op.id,
        at=op.at,
        kind=op.kind,
        headline=screen.text(told.headline),
        failed=_failed(op),
        seconds=round(op.__dict__.get("seconds", 0), 3),
        reasoning=screen.text(reply.reasoning) if reply else "",
        body=screen.text(reply.text if reply else told.body),
        calls=[_call(call, screen) for call in reply.calls] if reply else [],
        diffs=diffs,
    )


def _ready_to_cut(op: Op, screen: Screen) -> Op:
    """With no secret in the fields that a headline cuts short, where part of one could slip through."""
    match op:
        case ops.Replied(reply=reply):
            text, calls = (
                screen.redact(reply.text),
                tuple(_redacted_call(call, screen) for call in reply.calls),
            )
            if (text, calls) == (reply.text, reply.calls):
                return op
            return op.model_copy(update={"reply": reply.model_copy(update={"text": text, "calls": calls})})
        case ops.Started():
            return op.model_copy(update={"goal": screen.redact(op.goal)})
        case ops.Checked():
            return op.model_copy(update={"command": screen.redact(op.command)})
        case _:
            return op


def _redacted_call(call: ToolCall, screen: Screen) -> ToolCall:
    """Value by value, since JSON's escapes would disguise a secret."""

    def redacted(value: Any) -> Any:
        match value:
            case str():
                return screen.redact(value)
            case list():
                return [redacted(item) for item in value]
            case dict():
                return {key: redacted(item) for key, item in value.items()}
            case _:
                return value

    given = _arguments(call)
    clean = redacted(given)
    if isinstance(path := clean.get("path"), str) and screen.withholds(path):
        clean = dict.fromkeys(given, PLACEHOLDER) | {"path": path}
    if clean == given:
        return call
    return call.model_copy(update={"arguments": orjson.dumps(clean).decode()})


def _call(call: ToolCall, screen: Screen) -> Call:
    pairs = [pair for name, value in _arguments(call).items() for pair in _flattened(name, value)]
    return Call(screen.text(call.name), [(screen.text(name), screen.text(text)) for name, text in pairs])


def _arguments(call: ToolCall) -> dict[str, Any]:
    """A model may write anything here. What is not an object of a sane depth is kept as its text."""
    try:
        arguments = orjson.loads(call.arguments)
        orjson.dumps(arguments)
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        arguments = None
    return arguments if isinstance(arguments, dict) else {"(invalid)": call.arguments}


def _flattened(name: str, value: Any) -> list[tuple[str, str]]:
    """A list of objects, such as edits, reads best as their fields in turn, with real line breaks."""
    match value:
        case str():
            return [(name, value)]
        case [dict(), *_]:
            return [pair for index, item in enumerate(value) for pair in _flattened(f"{name}[{index}]", item)]
        case dict() if value:
            return [pair for key, item in value.items() for pair in _flattened(f"{name}.{key}", item)]
        case _:
            return [(name, orjson.dumps(value).decode())]


def _failed(op: Op) -> bool:
    match op:
        case ops.Performed():
            return op.result.error or bool(op.status)
        case ops.Ran() | ops.Checked():
            return op.status != 0
        case ops.Merged() | ops.Forked():
            return bool(op.conflicts)
        case ops.Ended():
            return op.reason not in ("answered", "planned")
        case _:
            return isinstance(op, ops.Faulted | ops.Paused)
