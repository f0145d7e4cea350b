"""What each op says, in words."""

from dataclasses import dataclass
from textwrap import indent

import orjson

from oplog import Change, Op, ToolCall, ops
from oplog.words import counted, listed
from orchestrator.prompts import exit_status
from orchestrator.state import Lane
from orchestrator.views.text import one_line


@dataclass(frozen=True, slots=True)
class Told:
    headline: str
    body: str = ""


def for_model(lane: Lane) -> str:
    """Without asides or times, so that equal runs show their parents equal text."""
    told = ((op, tell(op)) for op in lane.log if not op.aside)
    return "\n".join(f"[{op.kind}] {each.headline}\n{indent(each.body, '  ')}".rstrip() for op, each in told)


def call_in_brief(call: ToolCall) -> str:
    try:
        arguments = orjson.loads(call.arguments)
    except orjson.JSONDecodeError:
        return call.name
    values = arguments.values() if isinstance(arguments, dict) else ()
    subject = next((arguments[key] for key in ("path", "command", "lane") if values and key in arguments), "")
    return one_line(f"{call.name} {subject}", 80)


def tell(op: Op) -> Told:
    match op:
        case ops.Started():
            return Told(f"{op.job}: {one_line(op.goal, 100)}", op.prompt or "")
        case ops.Prompted():
            return Told(op.cause, op.text)
        case ops.Replied(reply=reply):
            calls = (f"→ {call.name} {call.arguments}" for call in reply.calls)
            parts = [reply.reasoning and f"(thinking) {reply.reasoning}", reply.text, *calls]
            headline = listed([call_in_brief(call) for call in reply.calls], 4) or one_line(reply.text, 80)
            return Told(
                headline if reply.stop == "end" else f"stopped by {reply.stop}",
                "\n".join(filter(None, parts)),
            )
        case ops.Performed():
            return Told(f"{op.tool}{' (error)' * op.result.error}{_changed(op.changes)}", op.result.text)
        case ops.Ran():
            return Told(exit_status(op.status) + _changed(op.changes), op.output)
        case ops.Planned():
            return Told(f"{op.cause}: {listed([spec.name for spec in op.plan.lanes])}")
        case ops.Forked() if op.moved:
            return Told(
                f"onto the fold, to resolve {listed([each.path for each in op.conflicts], 5)}",
                op.prompt or "",
            )
        case ops.Forked():
            return Told(f"after lane {op.onto}" if op.onto else "from the parent's tree", op.prompt or "")
        case ops.Ended():
            return Told(f"{op.reason}{': ' * bool(op.detail)}{op.detail}")
        case ops.Merged() if op.conflicts:
            reasons = "\n".join(f"{conflict.path}: {conflict.reason}" for conflict in op.conflicts)
            return Told(counted(len(op.conflicts), "conflict"), reasons)
        case ops.Merged():
            rungs = "\n".join(f"{path}: by {rung}" for path, rung in op.rungs.items())
            return Told(f"by {op.rung}, {counted(len(op.changes), 'file')}{_changed(op.changes)}", rungs)
        case ops.Checked():
            verdict = "passed" if op.status == 0 else exit_status(op.status)
            return Told(f"{one_line(op.command, 80)}{' on the base' * op.baseline}: {verdict}", op.output)
        case ops.Applying():
            return Told(f"{'undo, ' * op.undo}{counted(len(op.writes), 'file')}{_changed(op.writes)}")
        case ops.Finished():
            return Told(op.problem or "")
        case ops.Faulted():
            return Told(op.fault if op.wait_s is None else f"{op.fault}; again in {op.wait_s:g} s")
        case ops.Compacted():
            return Told(
                {"history": "its history", "fork": "for its lanes", "inherited": "what it inherited"}[op.of],
                op.summary,
            )
        case ops.Branched():
            return Told(f"from line {op.through} of session {op.origin}", op.say or "")
        case ops.Steered():
            return Told("steered by the user" if op.text else "stopped by the user", op.text or "")
        case ops.Decided():
            return Told(op.blocked or ("rewritten" if op.arguments else "allowed"), op.arguments or "")
        case ops.Rewound():
            return Told(f"to op {op.to}")
        case ops.Paused():
            return Told(op.reason)
        case _:
            return Told("")


def _changed(changes: tuple[Change, ...]) -> str:
    return f": {listed([change.path for change in changes], 5)}" if changes else ""
