"""`checkout`: a command that has to act on the user's real files, such as a commit or an install."""

import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import trio

from lanes.agent.state import OUTCOME_UNKNOWN, LaneState
from lanes.merge.trees import merge_into
from lanes.runtime import Runtime
from lanes.tools import Outcome, Refusal, Tool
from lanes.tools.bash import Bash
from lanes.tools.commands import bounded
from lanes.tools.tool import Signature
from oplog import ops
from orchestrator import apply, prompts
from orchestrator.session import Session

OUTPUT_BYTES_MAX = 16 << 20

CHECKOUT = Signature(
    "checkout",
    "Run a command in the user's real checkout, once they confirm it. Only to commit, install or the like.",
    Bash,
)


def checkout_tool(session: Session) -> Tool[Bash]:
    async def run(runtime: Runtime, lane: LaneState, arguments: Bash) -> Outcome:
        if lane.command_in_doubt:
            raise Refusal(OUTCOME_UNKNOWN)
        if runtime.settings.mode == "read-only" or "\0" in arguments.command:
            raise Refusal("That command cannot run in the user's checkout.")
        # In every mode: nothing confines it, and nothing can take it back.
        if not await session.confirm(f"Run this in your real checkout, unconfined:\n{arguments.command}"):
            raise Refusal("The user declined the command.")
        before = await apply.working_tree(session, ())
        session.record(ops.Began(lane=lane.id))
        await session.sync()
        began, timeout_s = trio.current_time(), arguments.timeout or runtime.settings.command_timeout_s
        output, status = await _execute(session.project.repository.root, arguments.command, timeout_s)
        # Its own changes only: the lane may hold work that the checkout does not have yet.
        made = (await apply.working_tree(session, ())).changes_since(before)
        changes = (await merge_into(lane.tree, made, session.contents)).changes
        await session.contents.keep(*(session.contents.read(each.after.oid) for each in made if each.after))
        text = await bounded(runtime, runtime.redact(output.decode(errors="replace")))
        return Outcome(
            f"{text}\n[{prompts.exit_status(status)}]".lstrip(),
            changes,
            status != 0,
            status,
            round(trio.current_time() - began, 3),
        )

    return Tool(CHECKOUT, run)


async def _execute(root: Path, command: str, timeout_s: float) -> tuple[bytes, int | None]:
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.endswith("_API_KEY") and not name.startswith("PI_")
    }
    # A file and not a pipe, which a background child could hold open.
    with tempfile.TemporaryFile() as output:
        process = await trio.lowlevel.open_process(
            ["bash", "-c", command],
            cwd=root,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            with trio.move_on_after(timeout_s):
                await process.wait()
        finally:
            status = process.returncode
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with trio.CancelScope(shield=True):
                await process.wait()
        output.seek(max(0, output.seek(0, os.SEEK_END) - OUTPUT_BYTES_MAX))
        return output.read(), status
