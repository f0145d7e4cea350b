"""Ask before a command that looks like `rm -rf`. It catches slips: a command can be spelled in many ways."""

import re

from orchestrator.extensions import Call, Confirm, Extension

RECURSIVE_REMOVAL = re.compile(r"\brm\s+(-\S+\s+)*(-\w*[rR]|--recursive)")


def setup(pi: Extension) -> None:
    @pi.on_call
    def confirm_rm(call: Call) -> Confirm | None:
        command = call.arguments.get("command", "")
        return Confirm(f"Run {command}?") if RECURSIVE_REMOVAL.search(command) else None
