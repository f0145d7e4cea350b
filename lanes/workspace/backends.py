"""Which back end a job gets, and an honest account of what that one enforces."""

import os
import sys
from dataclasses import replace

from lanes.git.repository import Repository
from lanes.workspace.files import remove
from lanes.workspace.interception import can_intercept
from lanes.workspace.interface import BackendInfo
from lanes.workspace.reach import Reach, plan_reach
from lanes.workspace.scratch import Scratch
from lanes.workspace.seatbelt import SANDBOX_EXEC
from lanes.workspace.seccomp import NATIVE
from oplog import Sandbox, UserError

_SCRUBBED = "The environment holds only known harmless variables, and those named with --env."
_FILES = (
    "Commands write only to their lane, its home and its temporary directory, and to --allow-write paths.",
    "Beyond that they read only system directories, toolchains, git's objects and --allow-read paths.",
    "Credentials, secret files, your checkout and the session logs cannot be read.",
    _SCRUBBED,
)
_SIGNALS = "Commands cannot signal processes outside their lane."
_ALWAYS_OPEN = (
    "Whatever was ever committed or stashed can be read from git's objects, secret files too.",
    "CPU, memory and disk use are not limited.",
)
_COPIED = "A lane is not at the repository's path, so build caches that record that path need rebuilding."
_NO_LOOPBACK = "A lane has no loopback of its own: a test that listens on a port needs that port allowed."
_ANY_HOST = "--allow-host opens its port on every host, and a host name also opens DNS."


def choose_backend(repository: Repository, sandbox: Sandbox) -> BackendInfo:
    """What stands in the way is returned as a refusal, never got around by confining less."""
    try:
        reach = plan_reach(repository, sandbox)
        if not sandbox.confined:
            return _unconfined(sandbox)
        obstacle = (
            "Drop --backend checkout." if sandbox.backend == "checkout" else _overlay_obstacle(repository)
        )
    except UserError as error:
        return BackendInfo("checkout", "none", refusal=error.message, advice=error.hint)
    if obstacle is None:
        return _overlay(reach)
    if sandbox.backend == "overlay":
        return BackendInfo(
            "overlay", "none", refusal="The overlay back end cannot run here.", advice=obstacle
        )
    if sys.platform == "linux":
        from landlockpy import LandlockError, abi_version

        try:
            abi = abi_version() if NATIVE else 0
        except LandlockError:
            abi = 0
        return describe_landlock(reach, abi, obstacle)
    return _seatbelt(reach) if os.path.exists(SANDBOX_EXEC) else _unconfinable("it has no sandbox", "")


def describe_landlock(reach: Reach, abi: int, advice: str) -> BackendInfo:
    from lanes.workspace.landlock import REFER_ABI, SIGNAL_ABI, TCP_ABI, UNIX_ABI

    if abi == 0:
        return _unconfinable("it has neither a working bubblewrap nor Landlock", advice)
    if reach.hosts and not reach.network and abi < TCP_ABI:
        refusal = "This kernel cannot limit commands to the ports of --allow-host. That takes Linux 6.7."
        return BackendInfo("checkout", "none", refusal=refusal, advice=f"{advice} Or use --allow-network.")
    sockets_open = abi < UNIX_ABI and "connect" in reach.paths.values()
    meddler = "A program written to do so" if can_intercept() else "Any command"
    gaps = {
        _COPIED: True,
        _NO_LOOPBACK: not reach.network,
        f"{meddler} can change the modes and times of your files outside the lane.": True,
        "/dev/shm, System V IPC, your terminals and the list of processes are shared with the host.": True,
        _ANY_HOST: bool(reach.hosts),
        "On this kernel, allowing one Unix socket allows them all.": sockets_open,
        "On this kernel, commands cannot use Unix sockets, even their own.": abi < UNIX_ABI
        and not sockets_open,
        "On this kernel, commands can signal your other processes.": abi < SIGNAL_ABI,
        "On this kernel, moving a file to another directory works only with `mv`.": abi < REFER_ABI,
    }
    return BackendInfo(
        "checkout",
        f"Landlock (ABI {abi}) and seccomp",
        (*_FILES, *_network(reach), *([_SIGNALS] if abi >= SIGNAL_ABI else [])),
        (*(gap for gap, applies in gaps.items() if applies), *_ALWAYS_OPEN),
        advice,
    )


def _overlay_obstacle(repository: Repository) -> str | None:
    if sys.platform != "linux":
        return "It needs Linux."
    from lanes.workspace.overlay import overlay_obstacle

    with Scratch(repository).claim_run() as directory:
        try:
            return overlay_obstacle(directory)
        finally:
            remove(directory)


def _overlay(reach: Reach) -> BackendInfo:
    gaps = ["A Unix socket that lies in a readable directory can be connected to."]
    if reach.network:
        gaps.append("--allow-network shares the host's loopback and abstract sockets.")
    own = [] if reach.network else ["Each command has a loopback of its own."]
    enforces = (*_FILES, *_network(reach), *own, _SIGNALS)
    return BackendInfo("overlay", "bubblewrap namespaces", enforces, (*gaps, *_ALWAYS_OPEN))


def _seatbelt(reach: Reach) -> BackendInfo:
    gaps = (
        "The Seatbelt profile has not been tested on macOS.",
        _COPIED,
        *([] if reach.network else [_NO_LOOPBACK]),
        *([_ANY_HOST] if reach.hosts else []),
        "A process that leaves its process group outlives its command, though still confined.",
        "Shared memory and your terminals are shared with the host.",
    )
    return BackendInfo("checkout", "Seatbelt", (*_FILES, *_network(reach), _SIGNALS), (*gaps, *_ALWAYS_OPEN))


def _unconfined(sandbox: Sandbox) -> BackendInfo:
    gaps = ("Commands can read, write and reach whatever you can.", _COPIED)
    description = BackendInfo("checkout", "none", (_SCRUBBED,), gaps, "Drop --no-sandbox.")
    if sandbox.backend == "overlay":
        return replace(description, refusal="The overlay back end is a sandbox, and cannot run without one.")
    return description


def _unconfinable(reason: str, advice: str) -> BackendInfo:
    refusal = f"This system cannot confine commands: {reason}."
    return BackendInfo(
        "checkout", "none", refusal=refusal, advice=f"{advice} --no-sandbox runs them unconfined.".strip()
    )


def _network(reach: Reach) -> list[str]:
    return (
        [] if reach.network else ["The network and the host's sockets are closed, except for --allow-host."]
    )
