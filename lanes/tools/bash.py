"""`bash`: the one tool that needs the lane to be a directory."""

from pydantic import Field, PositiveFloat

from lanes.agent.state import OUTCOME_UNKNOWN, LaneState
from lanes.files.refusal import Refusal
from lanes.runtime import Runtime
from lanes.tools.commands import run_command
from lanes.tools.tool import Arguments, Outcome, Signature, Tool
from lanes.workspace import Command
from oplog.words import listed


class Bash(Arguments):
    command: str
    timeout: PositiveFloat | None = Field(None, description="Seconds")


async def bash(runtime: Runtime, lane: LaneState, arguments: Bash) -> Outcome:
    if "\0" in arguments.command:
        raise Refusal("A command cannot hold a NUL character.")
    if lane.command_in_doubt:
        raise Refusal(OUTCOME_UNKNOWN)
    await runtime.permit(lane.id, arguments.command)
    settings = runtime.settings
    timeout_s = min(
        arguments.timeout or settings.command_timeout_s, max(settings.deadline_s - lane.seconds, 0.1)
    )
    command = Command(arguments.command, timeout_s)
    done = await run_command(runtime, lane, command)
    ending = f"Timed out after {timeout_s:g} s." if done.status is None else f"Exit status {done.status}."
    if done.changes:
        ending += f" Changed: {listed([f'{change.path} ({change.verb})' for change in done.changes])}."
    text = "\n".join(filter(None, [done.output, f"[{ending}]"]))
    failed = done.status != 0 or bool(done.objection)
    return Outcome(text, done.changes, failed, done.status, done.seconds, output_length=len(done.printed))


BASH = Tool(
    Signature(
        "bash",
        "Run a command at the repository's root, without stdin. Background processes end with it.",
        Bash,
    ),
    bash,
)
