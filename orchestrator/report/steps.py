"""Each of a lane's ops becomes one step of its transcript in the report."""

from collections.abc import Callable
from typing import Any

import orjson

from lanes.files.nesting import load_json
from oplog import Change, Op, ToolCall, ops
from orchestrator.report.diffs import Diffs
from orchestrator.report.model import StepCall, TranscriptStep
from orchestrator.report.sanitizer import Sanitizer
from orchestrator.views import describe_op
from orchestrator.views.transcript import redact_arguments


def changes_to_show(op: Op) -> tuple[Change, ...]:
    """An apply has no changes to show, since they are the job's result, which the report shows separately."""
    return op.changes if isinstance(op, ops.Performed | ops.Ran | ops.Forked | ops.Merged) else ()


def transcript_step(op: Op, sanitizer: Sanitizer, diffs: Diffs | None) -> TranscriptStep:
    op = _redact_headline_fields(op, sanitizer)
    text, reply = describe_op(op), op.reply if isinstance(op, ops.Replied) else None
    return TranscriptStep(
        id=op.id,
        at=op.at,
        kind=op.kind,
        headline=sanitizer.clean(text.headline),
        failed=_failed(op),
        seconds=round(op.__dict__.get("seconds", 0), 3),
        reasoning=sanitizer.clean(reply.reasoning) if reply else "",
        body=sanitizer.clean(reply.text if reply else text.body),
        calls=[_call(call, sanitizer.clean) for call in reply.calls] if reply else [],
        diffs=diffs.of(changes_to_show(op)) if diffs else [],
    )


def _redact_headline_fields(op: Op, sanitizer: Sanitizer) -> Op:
    """Redact the fields that a headline cuts short, since part of a secret would not be recognised afterwards."""
    match op:
        case ops.Replied(reply=reply):
            text = sanitizer.redact(reply.text)
            calls = tuple(_redacted_call(call, sanitizer) for call in reply.calls)
            if (text, calls) == (reply.text, reply.calls):
                return op
            return op.model_copy(update={"reply": reply.model_copy(update={"text": text, "calls": calls})})
        case ops.Started():
            return op.model_copy(update={"goal": sanitizer.redact(op.goal)})
        case ops.Checked():
            return op.model_copy(update={"command": sanitizer.redact(op.command)})
        case _:
            return op


def _redacted_call(call: ToolCall, sanitizer: Sanitizer) -> ToolCall:
    given = _arguments(call)
    clean = redact_arguments(given, sanitizer.redact, sanitizer.secret_files)
    return call if clean == given else call.model_copy(update={"arguments": orjson.dumps(clean).decode()})


def _call(call: ToolCall, clean: Callable[[str], str]) -> StepCall:
    pairs = [pair for name, value in _arguments(call).items() for pair in _flattened(name, value)]
    return StepCall(clean(call.name), [(clean(name), clean(text)) for name, text in pairs])


def _arguments(call: ToolCall) -> dict[str, Any]:
    """Parse a call's arguments. A model may write anything, so all but an object of sane depth is kept as text."""
    try:
        arguments = load_json(call.arguments)
    except ValueError:
        arguments = None
    return arguments if isinstance(arguments, dict) else {"(invalid)": call.arguments}


def _flattened(name: str, value: Any) -> list[tuple[str, str]]:
    """Flatten an argument into names and texts. Edits and the like read best field by field, with real line breaks."""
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
