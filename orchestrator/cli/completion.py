"""Shell completion. It runs at a key press, so where anything is wrong it just offers nothing."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.api import Project

# Every command imports this module, so the imports are in the functions: `pi --help` saves 0.1 s by that.

CANDIDATES_MAX = 200


def session_ids(incomplete: str) -> list[str]:
    return _offer(incomplete, lambda project: project.store.sessions())


def lane_names(incomplete: str) -> list[str]:
    def names(project: "Project") -> Iterable[str]:
        from orchestrator.api import SkimmedRecord

        record = project.read(None, SkimmedRecord)
        return [lane.name for lane in (record.state.parent, *record.state.job.lanes.values())]

    return _offer(incomplete, names)


def op_ids(incomplete: str) -> list[str]:
    return _offer(
        incomplete, lambda project: reversed(list(project.store.op_ids(project.store.find_session(None))))
    )


def _offer(incomplete: str, candidates: Callable[["Project"], Iterable[str]]) -> list[str]:
    from oplog import PiError
    from orchestrator.api import Project

    try:
        return [name for name in candidates(Project()) if name.startswith(incomplete)][:CANDIDATES_MAX]
    except PiError:
        return []
