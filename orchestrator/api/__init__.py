"""All that a front end may use, together with `views/`.

These names read sessions. `pi`, `conversation` and `upkeep` act on them, and load the engine.
"""

from orchestrator.config.providers import redactor_for
from orchestrator.session import Lane, LaneStatus, Round
from orchestrator.session.observer import Observer
from orchestrator.session.record import Project, SessionRecord, changes_in
from orchestrator.session.skim import SkimmedRecord

__all__ = [
    "Lane",
    "LaneStatus",
    "Observer",
    "Project",
    "Round",
    "SessionRecord",
    "SkimmedRecord",
    "changes_in",
    "redactor_for",
]
