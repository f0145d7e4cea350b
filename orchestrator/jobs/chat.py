"""One turn of a conversation. Its changes are applied as they are made, and it can act on the user's checkout."""

import os
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

from lanes.files import Base
from lanes.merge.trees import merge_into
from lanes.tools import Outcome, Refusal, Signature, Tool, ToolContext
from lanes.tools.bash import BashArguments
from lanes.workspace import run_unconfined
from oplog import Change, UserError, exit_status
from orchestrator.delivery.working_tree import WorkingTree
from orchestrator.engine import BASIC_TOOLSET, JobKind, JobPolicy, JobRequest, JobSetup, StartFields, Toolset
from orchestrator.session.writer import Session

CHECKOUT = Signature(
    "checkout",
    "Run a command in the user's real checkout, once they confirm it. Only to commit, install or the like.",
    BashArguments,
)


@dataclass(frozen=True)
class _CheckoutTool:
    session: Session

    def as_tool(self) -> Tool[BashArguments]:
        return Tool(CHECKOUT, self._run, "outside", self._authorize, changes_are_made=True)

    async def _authorize(self, context: ToolContext, arguments: BashArguments) -> None:
        if self.session.state.job.settings.mode == "read-only" or "\0" in arguments.command:
            raise Refusal("That command cannot run in the user's checkout.")
        # The user is asked in every mode, because nothing confines the command and nothing can undo it.
        if not await self.session.confirm(
            f"Run this in your real checkout, unconfined:\n{arguments.command}"
        ):
            raise Refusal("The user declined the command.")

    async def _run(self, context: ToolContext, arguments: BashArguments) -> Outcome:
        checkout, contents = WorkingTree(self.session), self.session.contents
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.endswith("_API_KEY") and not name.startswith("PI_")
        }
        before, root = await checkout.snapshot(), self.session.project.repository.root
        result = await run_unconfined(
            root, arguments.command, environment, arguments.timeout or context.timeout_s
        )
        # Only the command's own changes are taken, since the lane may hold work that the checkout lacks.
        made = (await checkout.snapshot()).changes_since(before)
        changes = (await merge_into(context.files.tree, made, contents)).changes
        await contents.keep(*(contents.read(each.after.oid) for each in made if each.after))
        done = await context.commands.complete(result)
        return Outcome.of_command(replace(done, changes=changes), exit_status(done.status))


class ChatJob(JobKind[None]):
    policy = JobPolicy(interactive=True, runs_check=False)
    toolsets = (
        BASIC_TOOLSET,
        Toolset([CHECKOUT], lambda engine: nullcontext([_CheckoutTool(engine.context.session).as_tool()])),
    )

    def start(self, request: JobRequest[None], setup: JobSetup) -> StartFields:
        # After the first turn, the model gets exactly what the user typed.
        return {"prompt": request.goal} if request.is_follow_up else super().start(request, setup)

    async def carry_over(self, session: Session, base: Base) -> tuple[Change, ...]:
        """Take over earlier work only if it still fits and the user confirms it, since it is applied at once."""
        with suppress(UserError):
            changes = await super().carry_over(session, base)
            if changes and await session.observer.confirm_changes(session.record, changes):
                return changes
        return ()
