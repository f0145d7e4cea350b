"""Many lanes: planning, scheduling, merging and delivering their work. `Pi` does what the commands do."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oplog import PiError, UserError
    from orchestrator.api import Pi
    from orchestrator.apply import ApplyRefused
    from orchestrator.observer import Observer
    from orchestrator.result import LaneResult, Result

__all__ = ["ApplyRefused", "LaneResult", "Observer", "Pi", "PiError", "Result", "UserError"]

# Loaded on first use, so that `pi --help` and the views do not pay for the engine.
_HOMES = {
    "ApplyRefused": "orchestrator.apply",
    "LaneResult": "orchestrator.result",
    "Observer": "orchestrator.observer",
    "Pi": "orchestrator.api",
    "PiError": "oplog",
    "Result": "orchestrator.result",
    "UserError": "oplog",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(_HOMES[name]), name)
