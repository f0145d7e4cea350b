"""A workspace runs a lane's commands and reports the files that they changed."""

from lanes.workspace.entry_points import describe, open_workspace, remove_unused_caches, run_unconfined
from lanes.workspace.interface import BackendInfo, Command, CommandResult, Workspace
