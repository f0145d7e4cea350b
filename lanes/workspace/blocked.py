"""Naming the option that would have allowed what a command failed to do.

The kernel does not tell us what it refused, so this reads the command's complaints. It only ever
adds a note: nothing is allowed or refused here.
"""

import os
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from lanes.workspace.ground import Ground
from lanes.workspace.room import View

NOTES_MAX = 4
_READ_BYTES_MAX = 16 << 10
_BRIEF_BYTES_MAX = 2 << 10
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
_NETWORK = (
    "Commands cannot reach the network or the host's sockets. "
    "--allow-host HOST:PORT allows one address, and --allow-network all."
)


def explain(
    script: str, output: bytes, failed: bool, ground: Ground, view: View, variables: Collection[str]
) -> list[str]:
    # Long output of a command that succeeded is more likely to quote an error than to report one.
    said = os.fsdecode(output[-_READ_BYTES_MAX:]) if failed or len(output) <= _BRIEF_BYTES_MAX else ""
    lines = [line[:1000] for line in said.splitlines()]
    complaints = [line for line in lines if _REFUSED.search(line) or _MISSING.search(line)]
    notes = [*_secret_files(complaints, ground), *_variables(script, said if failed else "", variables)]
    if ground.sandbox.confined:
        notes += (
            note
            for line in complaints
            for text in _PATH.findall(line)
            if (note := _path(text, line, ground, view))
        )
        if not ground.reach.network and _OFFLINE.search("\n".join(lines)):
            notes.insert(0, _NETWORK)
    return list(islice(dict.fromkeys(notes), NOTES_MAX))


def _secret_files(complaints: list[str], ground: Ground) -> Iterator[str]:
    names = {os.path.basename(word) for line in complaints for word in re.findall(r"[\w./-]+", line)}
    for path in sorted(ground.carried.withheld):
        if os.path.basename(path) in names:
            yield f"{path} is hidden from lanes, as it may hold secrets. --expose {path} shows it."


def _variables(script: str, said: str, passed: Collection[str]) -> Iterator[str]:
    used = set(re.findall(r"\$\{?([A-Z]\w+)", script)) - set(re.findall(r"\b(\w+)=", script))
    named = used.union(re.findall(r"\b[A-Z][A-Z0-9]*_\w+", said))
    for name in sorted(
        named.intersection(os.environ).difference(passed, ("PWD", "OLDPWD", "SHLVL", "SHELL"))
    ):
        yield f"{name} is not passed to commands. --env {name} passes it."


def _path(text: str, line: str, ground: Ground, view: View) -> str | None:
    place, refused = Path(os.path.normpath(text)), _REFUSED.search(line)
    if place.is_relative_to(view.home):
        place = Path.home() / place.relative_to(view.home)
        if not (refused or os.path.exists(place)):
            return None
    elif place.is_relative_to(view.root) or place.parts[1:2] in (("dev",), ("proc",)) or "\0" in text:
        return None
    if place.is_relative_to(ground.repository.root):
        return f"{ground.repository.root} is the user's own checkout. Use paths relative to the lane's."
    exists = os.path.exists(place)
    if not exists and not (
        os.path.isdir(place.parent) and (refused or place.parent not in (view.tmp, Path("/")))
    ):
        return None
    access, subject = ground.reach.access(Path(os.path.realpath(place))), place if exists else place.parent
    if exists and place.is_socket():
        return (
            None
            if access == "connect"
            else f"{place} is a socket of the host. --allow-host {place} allows it."
        )
    if access == "none" and exists:
        return f"{place} is outside the lane. --allow-read {place} or --allow-write {place} opens it."
    # A program that is complaining names itself first, and may well be in a read-only directory.
    if access == "none" or (access == "read" and refused and not (exists and os.access(place, os.X_OK))):
        return f"Commands write only to their lane and $TMPDIR. --allow-write {subject} allows more."
    return None
