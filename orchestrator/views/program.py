"""The name by which the user can run this program. `pi` may be the TypeScript Pi on their machine."""

import os
import re
import shlex
import shutil
import sys
from functools import cache


def with_program_name(text: str, program: str | None = None) -> str:
    """Make each `pi` command that `text` quotes reach this program."""
    return re.sub(r"(?<=`)pi(?=[ `])", lambda _: program or _program(), text)


@cache
def _program() -> str:
    scripts = os.path.dirname(os.path.realpath(sys.argv[0]))
    for name in ("pi", "pi-lanes"):
        if (found := shutil.which(name)) and os.path.realpath(found) == os.path.join(scripts, name):
            return name
    ours = os.path.join(scripts, "pi-lanes")
    return shlex.quote(ours) if os.path.exists(ours) else f"{shlex.quote(sys.executable)} -m orchestrator"
