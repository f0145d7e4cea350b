"""Where a lane's commands run."""

from lanes.workspace.interface import BackendInfo, Command, CommandResult, Workspace
from lanes.workspace.opening import describe, open_workspace, remove_unused_caches

__all__ = [
    "BackendInfo",
    "Command",
    "CommandResult",
    "Workspace",
    "describe",
    "open_workspace",
    "remove_unused_caches",
]
