"""Where a lane's commands run."""

from lanes.workspace.interface import Command, Description, Ran, Workspace
from lanes.workspace.opening import describe, open_workspace, sweep

__all__ = ["Command", "Description", "Ran", "Workspace", "describe", "open_workspace", "sweep"]
