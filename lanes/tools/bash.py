"""`bash`: the one tool that needs the lane's tree as a directory."""

from pydantic import Field, PositiveFloat

from lanes.files import Refusal
from lanes.tools.tool import Arguments, Outcome, Signature, Tool, ToolContext
from lanes.workspace import Command
from oplog import listed


class BashArguments(Arguments):
    command: str
    timeout: PositiveFloat | None = Field(None, description="Seconds")


async def authorize_bash(context: ToolContext, arguments: BashArguments) -> None:
    if "\0" in arguments.command:
        raise Refusal("A command cannot hold a NUL character.")
    await context.commands.permit(context.files.lane, arguments.command)


async def bash(context: ToolContext, arguments: BashArguments) -> Outcome:
    timeout_s = min(arguments.timeout or context.timeout_s, max(context.seconds_left, 0.1))
    files, command = context.files, Command(arguments.command, timeout_s, start=context.start)
    done = await context.commands.run(files.lane, files.tree, command, scratch_lost=context.scratch_lost)
    ending = f"Timed out after {timeout_s:g} s." if done.status is None else f"Exit status {done.status}."
    if done.changes:
        ending += f" Changed: {listed([f'{change.path} ({change.verb})' for change in done.changes])}."
    return Outcome.of_command(done, ending)


_DESCRIPTION = "Run a command at the repository's root, without stdin. Background processes end with it."
BASH = Tool(Signature("bash", _DESCRIPTION, BashArguments), bash, "sandbox", authorize_bash)
