"""The tools that every lane has. Constraints live here, not in the prompt."""

from typing import Any

from lanes.files import Refusal
from lanes.tools.bash import BASH
from lanes.tools.commands import CommandRunner
from lanes.tools.files import EDIT, READ, WRITE
from lanes.tools.paths import FileAccess, LaneFiles
from lanes.tools.tool import Arguments, Outcome, Signature, Tool, ToolContext

BASIC_TOOLS: tuple[Tool[Any], ...] = (READ, WRITE, EDIT, BASH)
