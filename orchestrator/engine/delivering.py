"""Every delivery of a checked result passes through here, so that the check has run on exactly what is delivered."""

from collections.abc import Awaitable, Callable
from typing import Literal

from lanes.files import Tree
from oplog import exit_status, ops
from orchestrator.delivery.destination import ApplyRefused, FilesChanging, IsChecked
from orchestrator.engine.checks import output_tail
from orchestrator.engine.context import JobContext

ATTEMPTS_MAX = 4
_WHY_AGAIN = {
    "working tree": "Your files have changed, so the result is checked again as merged with them.",
    "branch": "The branch differs from what was checked, so it is checked too.",
}


async def deliver_checked(
    context: JobContext,
    deliver: Callable[[IsChecked], Awaitable[Tree | None]],
    destination: Literal["working tree", "branch"] = "working tree",
    *,
    force: bool = False,
    stale: bool = False,
) -> ops.Checked | None:
    """Call a destination's `deliver` until it has delivered, and return the check on what it delivered.

    If the job's result passes but the merged tree does not, nothing is delivered, unless `force` is set.
    `stale` says that no earlier pass counts, even on the same tree.
    """
    session, own = context.session, context.checks.of_result()
    # A result that has no check, or already fails it, is not checked again.
    check = own.command if own and own.status == 0 else None
    # A failure is remembered only during this call, since its cause may be fixed before the next.
    known = context.checks.passes(check) if check and not stale else {}
    if (final := session.record.final_check()) and final.status != 0 and not session.state.job.undelivered():
        known.clear()  # Nothing will be written, so only a new run can replace the logged failure.
    latest = own

    def is_checked(tree: Tree) -> bool:
        nonlocal latest
        latest = known.get(tree.id) if check else own
        return check is None or latest is not None

    announced = False
    for attempt in range(1, ATTEMPTS_MAX + 2):
        try:
            if (tree := await deliver(is_checked)) is None:
                return latest
        except FilesChanging:
            if session.state.applying or attempt >= ATTEMPTS_MAX:
                raise
            continue
        if not announced:
            # The notice may itself change a file, as under `| tee run.log`. So look again before checking.
            session.observer.on_notice(_WHY_AGAIN[destination])
            announced = True
        elif check and attempt <= ATTEMPTS_MAX:
            checked = known[tree.id] = await context.checks.before_delivery(check, tree, destination)
            if checked.status != 0 and not force:
                raise ApplyRefused(
                    f"Merged with your own changes, the result fails `{check}` ({exit_status(checked.status)}), "
                    f"so no file was changed.{output_tail(checked)}\n",
                    hint="`pi apply --force` takes it anyway.",
                )
    hint = "Run `pi apply` when they are at rest. If a program keeps writing one, have git ignore it."
    raise FilesChanging(
        "Your files changed each time that the result was checked with them, so none was touched.", hint=hint
    )
