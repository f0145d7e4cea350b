"""Where a lane's commands run."""

from lanes.workspace.interface import Command, Ran, Workspace
from lanes.workspace.opening import open_workspace

__all__ = ["Command", "Ran", "Workspace", "open_workspace"]
