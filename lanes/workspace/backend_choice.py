"""This module chooses a job's back end, and lists what that back end does and does not enforce."""

import os
import sys
from dataclasses import replace

from lanes.git import Repository
from lanes.workspace.confinement.interception import can_intercept
from lanes.workspace.confinement.policy import AccessPolicy, build_policy
from lanes.workspace.confinement.seatbelt import SANDBOX_EXEC
from lanes.workspace.disk.cache import WorkspaceCache
from lanes.workspace.disk.files import remove
from lanes.workspace.interface import BackendInfo
from lanes.workspace.process.limits import command_limits
from oplog import Sandbox, UserError

_ENVIRONMENT = "The environment holds only known harmless variables, and those named with --env."
_FILES = (
    "Commands write only to their lane, its home and its temporary directory, and to --allow-write paths.",
    "Beyond that they read only system directories, toolchains, git's objects and --allow-read paths.",
    "Credentials, secret files, your checkout and the session logs cannot be read.",
    _ENVIRONMENT,
)
_SIGNALS = "Commands cannot signal processes outside their lane."
_PRIVATE = "Each command has its own terminals, /dev/shm, System V IPC and list of processes."
_COMMON_GAPS = ("Whatever was ever committed or stashed can be read from git's objects, secret files too.",)
_OTHER_PATH = "A lane is not at the repository's path, so build caches that record that path need rebuilding."
_NO_LOOPBACK = "A lane has no loopback of its own: a test that listens on a port needs that port allowed."
_ANY_HOST = "--allow-host opens its port on every host, and a host name also opens DNS."


def choose_backend(repository: Repository, sandbox: Sandbox) -> BackendInfo:
    """Choose the best back end. A problem is returned as a refusal, and never avoided by confining less."""
    chosen = _choose(repository, sandbox)
    if chosen.refusal:
        return chosen
    if (limits := command_limits(sandbox)) is None:
        return replace(chosen, gaps=(*chosen.gaps, "CPU, memory, processes and disk use are not limited."))
    enforced = (
        f"A command and its children are ended above {limits.memory_mb} MB of memory (--memory), "
        f"or above {limits.processes} processes and threads (--max-processes)."
    )
    gap = "CPU and disk use are not limited. A command can pass its other limits for a fraction of a second."
    return replace(chosen, enforces=(*chosen.enforces, enforced), gaps=(*chosen.gaps, gap))


def _choose(repository: Repository, sandbox: Sandbox) -> BackendInfo:
    try:
        policy = build_policy(repository, sandbox)
        if not sandbox.confined:
            return _describe_unconfined(sandbox)
        forced = sandbox.backend == "checkout"
        overlay_problem = "Drop --backend checkout." if forced else _probe_overlay(repository)
    except UserError as error:
        return BackendInfo("checkout", "none", refusal=error.message, advice=error.hint)
    if overlay_problem is None:
        return _describe_overlay(policy)
    if sandbox.backend == "overlay":
        refusal = "The overlay back end cannot run here."
        return BackendInfo("overlay", "none", refusal=refusal, advice=overlay_problem)
    if sys.platform == "linux":
        # Importing Landlock only here saves about 7 ms where the overlay works.
        from lanes.workspace.confinement.landlock import supported_abi

        return describe_landlock(policy, supported_abi(), overlay_problem)
    if os.path.exists(SANDBOX_EXEC):
        return _describe_seatbelt(policy)
    return _cannot_confine("it has no sandbox", "")


def describe_landlock(policy: AccessPolicy, abi: int, advice: str) -> BackendInfo:
    # These imports save the same 7 ms, and need Linux.
    from lanes.workspace.checkout.namespaces import uses_namespaces
    from lanes.workspace.confinement import landlock

    if abi == 0:
        return _cannot_confine("it has neither a working bubblewrap nor Landlock", advice)
    if policy.hosts and not policy.network and abi < landlock.TCP_ABI:
        refusal = "This kernel cannot limit commands to the ports of --allow-host. That takes Linux 6.7."
        return BackendInfo("checkout", "none", refusal=refusal, advice=f"{advice} Or use --allow-network.")
    isolated, guarded = uses_namespaces(policy), can_intercept()
    governs_sockets, governs_signals = abi >= landlock.UNIX_ABI, isolated or abi >= landlock.SIGNAL_ABI
    all_sockets_open = not governs_sockets and "connect" in policy.paths.values()
    sockets_closed = not governs_sockets and not all_sockets_open
    who = "A program written to do so" if guarded else "Any command"
    ipc = "the host's newly created" if guarded else "the host's"
    gaps = {
        _OTHER_PATH: True,
        _NO_LOOPBACK: not policy.network,
        f"{who} can change the modes and times of your files outside the lane.": not isolated,
        "/dev/shm, your terminals and the list of processes are shared with the host.": not isolated,
        f"Commands can use {ipc} System V IPC objects.": not isolated,
        _ANY_HOST: bool(policy.hosts),
        "On this kernel, allowing one Unix socket allows them all.": all_sockets_open,
        "On this kernel, commands cannot use Unix sockets, even their own.": sockets_closed,
        f"{who} can signal your other processes on this kernel.": not governs_signals,
        "On this kernel, moving a file to another directory works only with `mv`.": abi < landlock.REFER_ABI,
    }
    enforces = (*_FILES, *_network(policy))
    if governs_signals:
        enforces += (_SIGNALS,)
    if isolated:
        enforces += (_PRIVATE,)
    open_gaps = (*(gap for gap, applies in gaps.items() if applies), *_COMMON_GAPS)
    mechanism = f"Landlock (ABI {abi}){', namespaces' if isolated else ''} and seccomp"
    return BackendInfo("checkout", mechanism, enforces, open_gaps, advice)


def _probe_overlay(repository: Repository) -> str | None:
    if sys.platform != "linux":
        return "It needs Linux."
    # Importing the overlay only here saves about 100 ms where it is not tried.
    from lanes.workspace.overlay.directory import why_overlay_fails

    with WorkspaceCache(repository).lock_run_directory() as directory:
        try:
            return why_overlay_fails(directory)
        finally:
            remove(directory)


def _describe_overlay(policy: AccessPolicy) -> BackendInfo:
    gaps, loopback = ["A program written to do so can reach a Unix socket in a readable directory."], []
    if policy.network:
        gaps.append("--allow-network shares the host's loopback and abstract sockets.")
    else:
        loopback.append("Each command has a loopback of its own.")
    enforces = (*_FILES, *_network(policy), *loopback, _SIGNALS, _PRIVATE)
    return BackendInfo("overlay", "bubblewrap namespaces", enforces, (*gaps, *_COMMON_GAPS))


def _describe_seatbelt(policy: AccessPolicy) -> BackendInfo:
    gaps = ["The Seatbelt profile has not been tested on macOS.", _OTHER_PATH]
    if not policy.network:
        gaps.append(_NO_LOOPBACK)
    if policy.hosts:
        gaps.append(_ANY_HOST)
    gaps.append("A process that leaves its process group outlives its command, though still confined.")
    gaps.append("Shared memory and your terminals are shared with the host.")
    return BackendInfo("checkout", "Seatbelt", (*_FILES, *_network(policy), _SIGNALS), (*gaps, *_COMMON_GAPS))


def _describe_unconfined(sandbox: Sandbox) -> BackendInfo:
    gaps = ("Commands can read, write and reach whatever you can.", _OTHER_PATH)
    wants_overlay = sandbox.backend == "overlay"
    refusal = "The overlay back end is a sandbox, and cannot run without one." if wants_overlay else None
    return BackendInfo("checkout", "none", (_ENVIRONMENT,), gaps, "Drop --no-sandbox.", refusal)


def _cannot_confine(reason: str, advice: str) -> BackendInfo:
    refusal = f"This system cannot confine commands: {reason}."
    advice = f"{advice} --no-sandbox runs them unconfined.".strip()
    return BackendInfo("checkout", "none", refusal=refusal, advice=advice)


def _network(policy: AccessPolicy) -> list[str]:
    closed = "The network and the host's sockets are closed, except for --allow-host."
    return [] if policy.network else [closed]
