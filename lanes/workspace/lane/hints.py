"""This module names the option that would have allowed what a command failed to do.

The kernel does not tell us what it refused, so the hints come from the command's error messages.
A hint is only a note: nothing is allowed or refused here.
"""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from lanes.workspace.lane.directory import LaneDirectory

NOTES_MAX = 4
_READ_BYTES_MAX = 16 << 10
_SHORT_BYTES_MAX = 2 << 10
_REFUSED = re.compile(r"permission denied|read-only file system|not permitted|EACCES|EROFS|EPERM", re.I)
_MISSING = re.compile(r"no such file|not found|cannot (?:open|access|find)|ENOENT", re.I)
_OFFLINE = re.compile(
    r"network is unreachable|connection refused|(?:could not|couldn't|unable to) (?:resolve|connect)"
    r"|name resolution|name or service not known|nodename nor servname|failed to (?:connect|establish)"
    r"|ENETUNREACH|ECONNREFUSED|EAI_AGAIN|\bENOTFOUND\b|urlopen error \[Errno 13\]|(?:connect|listen) E(?:ACCES|PERM)"
    r"|\b_?(?:socket|connect|bind)\b(?s:.{0,120}?)(?:permission denied|not permitted)",
    re.I,
)
_PATH = re.compile(r"(?<![\w.:/~-])/[^\s'\"`‘’:,()<>]+")
_NETWORK_HINT = (
    "Commands cannot reach the network or the host's sockets. "
    "--allow-host HOST:PORT allows one address, and --allow-network all."
)


def suggest_options(
    script: str, output: bytes, failed: bool, directory: LaneDirectory, variables: Collection[str]
) -> list[str]:
    # Long output of a command that succeeded is more likely to quote an error than to report one.
    recent = os.fsdecode(output[-_READ_BYTES_MAX:]) if failed or len(output) <= _SHORT_BYTES_MAX else ""
    lines = [line[:1000] for line in recent.splitlines()]
    errors = [line for line in lines if _REFUSED.search(line) or _MISSING.search(line)]
    notes = list(_secret_file_hints(errors, directory.shared.extras.hidden_secrets))
    notes += _variable_hints(script, recent if failed else "", variables)
    if directory.shared.sandbox.confined:
        for line in errors:
            notes += filter(None, (_path_hint(text, line, directory) for text in _PATH.findall(line)))
        if not directory.shared.policy.network and _OFFLINE.search("\n".join(lines)):
            notes.insert(0, _NETWORK_HINT)
    return list(dict.fromkeys(notes))[:NOTES_MAX]


def _secret_file_hints(errors: list[str], hidden: Collection[str]) -> Iterator[str]:
    names = {os.path.basename(word) for line in errors for word in re.findall(r"[\w./-]+", line)}
    for path in sorted(hidden):
        if os.path.basename(path) in names:
            yield f"{path} is hidden from lanes, as it may hold secrets. --expose {path} shows it."


def _variable_hints(script: str, recent: str, passed: Collection[str]) -> Iterator[str]:
    used = set(re.findall(r"\$\{?([A-Z]\w+)", script)) - set(re.findall(r"\b(\w+)=", script))
    named = used.union(re.findall(r"\b[A-Z][A-Z0-9]*_\w+", recent))
    not_passed = named.intersection(os.environ).difference(passed, ("PWD", "OLDPWD", "SHLVL", "SHELL"))
    for name in sorted(not_passed):
        yield f"{name} is not passed to commands. --env {name} passes it."


def _path_hint(text: str, line: str, directory: LaneDirectory) -> str | None:
    shared, paths = directory.shared, directory.paths
    path, refused = Path(os.path.normpath(text)), _REFUSED.search(line)
    if path.is_relative_to(paths.home):
        path = Path.home() / path.relative_to(paths.home)
        if not (refused or os.path.exists(path)):
            return None
    elif path.is_relative_to(paths.root) or path.parts[1:2] in (("dev",), ("proc",)) or "\0" in text:
        return None
    if path.is_relative_to(shared.repository.root):
        return f"{shared.repository.root} is the user's own checkout. Use paths relative to the lane's."
    exists = os.path.exists(path)
    parent_explains = os.path.isdir(path.parent) and (refused or path.parent not in (paths.tmp, Path("/")))
    if not exists and not parent_explains:
        return None
    access, target = shared.policy.access(Path(os.path.realpath(path))), path if exists else path.parent
    if exists and path.is_socket():
        hint = f"{path} is a socket of the host. --allow-host {path} allows it."
        return None if access == "connect" else hint
    if access == "none" and exists:
        return f"{path} is outside the lane. --allow-read {path} or --allow-write {path} opens it."
    # An error message starts with the program's own path, which is often read-only and is not the problem.
    if access == "none" or (access == "read" and refused and not (exists and os.access(path, os.X_OK))):
        return f"Commands write only to their lane and $TMPDIR. --allow-write {target} allows more."
    return None
