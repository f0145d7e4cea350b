"""This module passes a lane's script and environment variables to bash.

Both arrive on standard input. Arguments are limited in size and visible to every user. A real variable
such as `LD_LIBRARY_PATH` could load the lane's files into the programs that set up the sandbox.
"""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from lanes.workspace.base.shared_base import SharedBase
from lanes.workspace.confinement import toolchains
from lanes.workspace.disk.relocation import replace_root
from lanes.workspace.lane.directory import LanePaths
from lanes.workspace.process.runner import find_bash

_READ_AND_RUN = (
    "IFS= read -rd '' _pi_setting; IFS= read -rd '' _pi_script; exec </dev/null; "
    'eval "$_pi_setting"; unset _pi_setting; eval "$_pi_script"'
)
_INHERITED = {
    *("PATH", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_COLLATE", "TZ", "USER", "LOGNAME", "CI"),
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH"),
    *("PYTHONPATH", "NODE_PATH", "PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN", "CONDA_DEFAULT_ENV"),
    *toolchains.ROOT_VARIABLES,
}
_NON_INTERACTIVE = {"TERM": "dumb", "PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}
# `uv run` would otherwise try to install into an environment that is already complete.
_OFFLINE = {"UV_NO_SYNC": "1", "UV_OFFLINE": "1", "npm_config_update_notifier": "false"}


def shell_argv() -> list[str]:
    return [find_bash(), "--norc", "-c", _READ_AND_RUN, "bash"]


@contextmanager
def shell_input(
    script: str, root: Path, variables: Mapping[str, str], directory: Path
) -> Iterator[IO[bytes]]:
    """Yield bash's standard input. The file has no name, so a crash leaves no variable's value on disk."""
    exports = shlex.join(["export", *(f"{name}={value}" for name, value in variables.items())])
    preamble = f"{exports}; cd {shlex.quote(str(root))} || exit 126"
    with tempfile.TemporaryFile(dir=directory) as stream:
        stream.write(f"{preamble}\0{script}\0".encode(errors="surrogateescape"))
        stream.seek(0)
        yield stream


def environment(shared: SharedBase, paths: LanePaths) -> dict[str, str]:
    """Return the variables that are known to be harmless, and those that the user asked for."""
    sandbox, root = shared.sandbox, shared.repository.root

    def inherited(names: set[str]) -> dict[str, str]:
        present = sorted(name for name in names & os.environ.keys() if re.fullmatch(r"(?a)[^\W\d]\w*", name))
        values = {name: replace_root(os.fsencode(os.environ[name]), root, paths.root) for name in present}
        return {name: os.fsdecode(value) for name, value in values.items()}

    offline = sandbox.confined and not (sandbox.allow_network or shared.policy.hosts)
    variables = {
        **inherited(_INHERITED),
        **_NON_INTERACTIVE,
        **(_OFFLINE if offline else {}),
        "HOME": str(paths.home),
        "TMPDIR": str(paths.tmp),
        **inherited(set(sandbox.env)),
    }
    if paths.root != root:
        # An environment outside the repository cannot be rewritten, so PYTHONPATH puts the lane's code first.
        prefixes = [path.parent for path in toolchains.search_path() if not path.is_relative_to(root)]
        editable = toolchains.editable_sources(prefixes, root)
        if sources := [str(paths.root / path.relative_to(root)) for path in editable]:
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [variables.get("PYTHONPATH"), *sources]))
    return variables
