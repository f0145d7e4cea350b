"""Steering a lane of a session that the caller has already read."""

from orchestrator.jobs.steer import steer

__all__ = ["steer"]
