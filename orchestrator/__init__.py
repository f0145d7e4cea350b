"""Many lanes: planning, scheduling, merging and delivering their work. `Pi` does what the commands do."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oplog import PiError, UserError
    from orchestrator.api.pi import Pi
    from orchestrator.delivery.destination import ApplyRefused
    from orchestrator.session.observer import Observer
    from orchestrator.views.result import LaneResult, Result

__all__ = ["ApplyRefused", "LaneResult", "Observer", "Pi", "PiError", "Result", "UserError"]

# Each name is imported on first use, so that `pi --help` and the views do not load the engine.
_MODULES = {
    "ApplyRefused": "orchestrator.delivery.destination",
    "LaneResult": "orchestrator.views.result",
    "Observer": "orchestrator.session.observer",
    "Pi": "orchestrator.api.pi",
    "PiError": "oplog",
    "Result": "orchestrator.views.result",
    "UserError": "oplog",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(_MODULES[name]), name)
