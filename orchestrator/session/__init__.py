"""A session's state is a pure fold over its ops. Live runs, replay and every view share that fold."""

from orchestrator.session.job import Job
from orchestrator.session.lane import Lane, Round
from orchestrator.session.observer import Observer
from orchestrator.session.record import Project, SessionRecord, SessionStatus, changes_in
from orchestrator.session.state import SessionState
from orchestrator.session.status import LaneStatus
