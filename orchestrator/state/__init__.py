"""A session as a pure fold over its ops. Live runs, replay and every view share it."""

from orchestrator.state.job import Job
from orchestrator.state.lane import Lane, LaneStatus, Round
from orchestrator.state.session import SessionState

__all__ = ["Job", "Lane", "LaneStatus", "Round", "SessionState"]
