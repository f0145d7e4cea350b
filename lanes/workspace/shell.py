"""Handing bash a script and an environment.

Both arrive on standard input. Arguments are limited in size and visible to every user, and a variable
such as `LD_LIBRARY_PATH` would let a lane's files into the programs that are about to confine it.
"""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from lanes.workspace import toolchains
from lanes.workspace.ground import Ground
from lanes.workspace.relocation import relocated
from lanes.workspace.room import View, find_bash

_READ_AND_RUN = (
    "IFS= read -rd '' _pi_setting; IFS= read -rd '' _pi_script; exec </dev/null; "
    'eval "$_pi_setting"; unset _pi_setting; eval "$_pi_script"'
)
_PASSED_ON = frozenset(
    (
        *("PATH", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_COLLATE", "TZ", "USER", "LOGNAME", "CI"),
        *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH"),
        *(
            "PYTHONPATH",
            "NODE_PATH",
            "PYENV_VERSION",
            "RBENV_VERSION",
            "RUSTUP_TOOLCHAIN",
            "CONDA_DEFAULT_ENV",
        ),
        *toolchains.ROOT_VARIABLES,
    )
)
_UNATTENDED = {"TERM": "dumb", "PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}
# `uv run` would otherwise try to install into an environment that is already complete.
_OFFLINE = {"UV_NO_SYNC": "1", "UV_OFFLINE": "1", "npm_config_update_notifier": "false"}


def shell_argv() -> list[str]:
    return [find_bash(), "--norc", "-c", _READ_AND_RUN, "bash"]


@contextmanager
def shell_input(
    script: str, root: Path, variables: Mapping[str, str], directory: Path
) -> Iterator[IO[bytes]]:
    """A file without a name, so that a crash leaves no value of a variable behind."""
    exports = shlex.join(["export", *(f"{name}={value}" for name, value in variables.items())])
    setting = f"{exports}; cd {shlex.quote(str(root))} || exit 126"
    with tempfile.TemporaryFile(dir=directory) as stream:
        stream.write(f"{setting}\0{script}\0".encode(errors="surrogateescape"))
        stream.seek(0)
        yield stream


def environment(ground: Ground, view: View) -> dict[str, str]:
    """Only what is known to be harmless, and what the user asked for."""
    sandbox, root = ground.sandbox, ground.repository.root

    def inherited(names: frozenset[str]) -> dict[str, str]:
        present = sorted(name for name in names & os.environ.keys() if re.fullmatch(r"(?a)[^\W\d]\w*", name))
        return {
            name: os.fsdecode(relocated(os.fsencode(os.environ[name]), root, view.root)) for name in present
        }

    offline = sandbox.confined and not (sandbox.allow_network or ground.reach.hosts)
    variables = {
        **inherited(_PASSED_ON),
        **_UNATTENDED,
        **(_OFFLINE if offline else {}),
        "HOME": str(view.home),
        "TMPDIR": str(view.tmp),
        **inherited(frozenset(sandbox.env)),
    }
    if view.root != root:
        # An environment outside the repository cannot be rewritten to import the lane's code, only outranked.
        prefixes = [place.parent for place in toolchains.search_path() if not place.is_relative_to(root)]
        sources = [
            str(view.root / place.relative_to(root)) for place in toolchains.editable_sources(prefixes, root)
        ]
        if sources:
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [variables.get("PYTHONPATH"), *sources]))
    return variables
