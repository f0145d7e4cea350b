"""All that a front end may use, together with `views/`.

These names read sessions. `pi`, `conversation`, `steering` and `upkeep` act on them, and load the engine.
"""

from orchestrator.config.providers import redactor_for
from orchestrator.session import Lane, LaneStatus, Observer, Project, Round, SessionRecord, changes_in
from orchestrator.session.skim import SkimmedRecord
