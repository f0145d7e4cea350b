"""Ask before a command that looks like `rm -rf`. It catches slips: a command can be spelled in many ways."""

import re

from orchestrator.extensions import Call, Confirm, Extension

RECURSIVE_REMOVAL = re.compile(r"\brm\s+(-\S+\s+)*(-\w*[rR]|--recursive)")


def setup(pi: Extension) -> None:
    @pi.on_call
    def confirm_rm(call: Call) -> Confirm | None:
        # A `fanout` call carries commands too.
        parts = [call.arguments, *call.arguments.get("lanes", ())]
        commands = [part.get(key) or "" for part in parts for key in ("command", "run", "check")]
        removals = [command for command in commands if RECURSIVE_REMOVAL.search(command)]
        return Confirm(f"Run {'; '.join(removals)}?") if removals else None
