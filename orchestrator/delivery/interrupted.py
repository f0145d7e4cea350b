"""An apply that a crash cut off leaves the user's files half changed, and nothing else may build on them."""

from collections import Counter
from contextlib import suppress

from lanes.files import Contents, Tree
from oplog import Change, CorruptLog, UserError
from orchestrator.session import Project, SessionState
from orchestrator.session.skim import SkimmedRecord

MARKER = "applying"
"""A session's directory holds a file of this name during an apply, so that other logs need not be read."""


def refuse_while_half_applied(project: Project, *, but: str = "") -> None:
    """Call this with the repository's lock held, so that any open apply belongs to a dead process."""
    for marker in project.store.directory.glob(f"*/{MARKER}"):
        if marker.parent.name != but:
            with suppress(CorruptLog):
                refuse_if_cut_off(project.read(marker.parent.name, SkimmedRecord).state)


def refuse_if_cut_off(state: SessionState) -> None:
    if state.applying:
        hint = f"Finish it with `pi replay {state.last_op}`, or take it back with `pi undo --session {state.id}`."
        raise UserError(
            f"Session {state.id} was cut off while applying, so your files are half changed.", hint=hint
        )


def is_written(change: Change, files: Tree, contents: Contents) -> bool:
    """True if the file has every line that the change adds. The user may have moved them, and a merge would repeat them."""
    if not (change.before and change.after and (now := files.get(change.path))) or now == change.before:
        return False
    before, after, current = (
        Counter(contents.read(each.oid).splitlines()) for each in (change.before, change.after, now)
    )
    added, removed = after - before, before - after
    return (
        bool(added)
        and all(current[line] >= after[line] for line in added)
        and all(current[line] < before[line] for line in removed)
    )
