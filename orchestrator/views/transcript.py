"""These functions put ops and tool calls into words, and keep secrets out of a call's arguments."""

from collections.abc import Callable
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from lanes.files import PLACEHOLDER, SecretFiles
from lanes.files.nesting import load_json
from oplog import Change, Op, Reply, ToolCall, counted, exit_status, listed, map_strings, one_line, ops
from orchestrator.session import Lane


@dataclass(frozen=True, slots=True)
class OpText:
    headline: str
    body: str = ""


def for_model(lane: Lane) -> str:
    """Write a transcript without incidental ops or times, so that equal runs show their parents equal text."""
    rows = ((op, describe_op(op)) for op in lane.log if not op.incidental)
    return "\n".join(f"[{op.kind}] {text.headline}\n{indent(text.body, '  ')}".rstrip() for op, text in rows)


def call_in_brief(call: ToolCall) -> str:
    try:
        match load_json(call.arguments):
            case {"path": subject} | {"command": subject} | {"lane": subject}:
                return one_line(f"{call.name} {subject}", 80)
        return one_line(call.name, 80)
    except ValueError:
        return call.name


def calls_in_full(reply: Reply) -> list[str]:
    return [f"→ {call.name} {call.arguments}" for call in reply.calls]


def names_secret_file(arguments: Any, secret_files: SecretFiles) -> bool:
    path = arguments.get("path") if isinstance(arguments, dict) else None
    return isinstance(path, str) and secret_files.hides(path)


def redact_arguments(arguments: Any, redact: Callable[[str], str], secret_files: SecretFiles) -> Any:
    """Redact a call's parsed arguments string by string, since JSON's escapes would disguise a secret."""
    if names_secret_file(arguments, secret_files):
        arguments = dict.fromkeys(arguments, PLACEHOLDER) | {"path": arguments["path"]}
    return map_strings(arguments, redact, keys=True)


def activity(lane: Lane) -> str:
    """Say what a running lane is doing."""
    if lane.dialogue.pending:
        return call_in_brief(lane.dialogue.pending[0])
    if lane.attempt.ran or lane.dialogue.final_reply:
        return "checking"
    return "thinking" if lane.spec.driver == "model" else one_line(lane.spec.label, 80)


def describe_op(op: Op) -> OpText:
    match op:
        case ops.Started():
            return OpText(f"{op.job}: {one_line(op.goal, 100)}", op.prompt or "")
        case ops.Prompted():
            return OpText(op.cause, op.text)
        case ops.Replied(reply=reply):
            parts = [reply.reasoning and f"(thinking) {reply.reasoning}", reply.text, *calls_in_full(reply)]
            body = "\n".join(filter(None, parts))
            headline = listed([call_in_brief(call) for call in reply.calls], 4) or one_line(reply.text, 80)
            return OpText(headline if reply.stop == "end" else f"stopped by {reply.stop}", body)
        case ops.Performed():
            tool = f"{op.tool} (error)" if op.result.error else op.tool
            return OpText(tool + _changed(op.changes), op.result.text)
        case ops.Ran():
            return OpText(exit_status(op.status) + _changed(op.changes), op.output)
        case ops.Planned():
            return OpText(f"{op.cause}: {listed([spec.name for spec in op.plan.lanes])}")
        case ops.Forked() if op.moved:
            paths = listed([each.path for each in op.conflicts], 5)
            return OpText(f"onto the merged work, to resolve {paths}", op.prompt or "")
        case ops.Forked():
            return OpText(f"after lane {op.onto}" if op.onto else "from the parent's tree", op.prompt or "")
        case ops.Ended():
            return OpText(f"{op.reason}: {op.detail}" if op.detail else op.reason)
        case ops.Merged() if op.conflicts:
            reasons = "\n".join(f"{conflict.path}: {conflict.reason}" for conflict in op.conflicts)
            return OpText(counted(len(op.conflicts), "conflict"), reasons)
        case ops.Merged():
            rungs = "\n".join(f"{path}: by {rung}" for path, rung in op.rungs.items())
            return OpText(f"by {op.rung}, {counted(len(op.changes), 'file')}{_changed(op.changes)}", rungs)
        case ops.Checked():
            verdict = "passed" if op.status == 0 else exit_status(op.status)
            where = " on the base" if op.baseline else ""
            return OpText(f"{one_line(op.command, 80)}{where}: {verdict}", op.output)
        case ops.Applying():
            files = counted(len(op.writes), "file") + _changed(op.writes)
            return OpText(f"undo, {files}" if op.undo else files)
        case ops.Finished():
            return OpText(op.problem or "")
        case ops.Faulted():
            return OpText(op.fault if op.wait_s is None else f"{op.fault}; again in {op.wait_s:g} s")
        case ops.Compacted():
            subjects = {"history": "its history", "fork": "for its lanes", "inherited": "what it inherited"}
            return OpText(subjects[op.of], op.summary)
        case ops.Branched():
            return OpText(f"from line {op.through} of session {op.origin}", op.say or "")
        case ops.Steered():
            return OpText("steered by the user" if op.text else "stopped by the user", op.text or "")
        case ops.Decided():
            return OpText(op.blocked or ("rewritten" if op.arguments else "allowed"), op.arguments or "")
        case ops.Rewound():
            return OpText(f"to op {op.to}")
        case ops.Applied() if op.aborted:
            return OpText("rolled back")
        case ops.Reserved():
            return OpText(f"{op.usage.input:,} tokens in, at most {op.usage.output:,} out")
        case ops.Paused():
            return OpText(op.reason)
        case _:
            return OpText("")


def _changed(changes: tuple[Change, ...]) -> str:
    return f": {listed([change.path for change in changes], 5)}" if changes else ""
