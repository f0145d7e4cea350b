"""This module finds the files in a layer that its tree does not have, and sorts them into work and scratch."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from posixpath import basename

from trio.from_thread import check_cancelled

from lanes.files import File, TooLarge, is_git_directory, read_file
from lanes.workspace.base.scratch_filter import CACHE_MARKERS, is_tool_artifact
from lanes.workspace.disk.files import FileStamp, is_file, list_dir
from lanes.workspace.lane.layer import WritableLayer
from lanes.workspace.lane.moves import ScratchFile


@dataclass
class NewFiles:
    work: dict[str, FileStamp] = field(default_factory=dict)
    scratch: dict[str, os.stat_result] = field(default_factory=dict)
    """These are the outermost files and directories that are scratch."""
    repositories: set[str] = field(default_factory=set)
    """These paths are named `.git`, and are not the lane's own."""


def find_new_files(layer: WritableLayer, level: Mapping[str, os.stat_result]) -> NewFiles:
    """Sort the paths in `level` and below. Going one depth at a time avoids ignored directories."""
    found = NewFiles()
    while level:
        is_directory = {}
        for path, status in level.items():
            if stat.S_ISDIR(status.st_mode) or _is_changed_file(layer, path, status):
                if not is_git_directory(basename(path)):
                    is_directory[path] = stat.S_ISDIR(status.st_mode)
                elif path != ".git":
                    found.repositories.add(path)
        wanted = layer.shared.scratch_filter.drop_scratch(is_directory, partial(_read_visible, layer))
        found.scratch.update((path, level[path]) for path in is_directory.keys() - wanted)
        below: dict[str, os.stat_result] = {}
        for path in wanted:
            if is_directory[path]:
                below.update(list_dir(layer.root, path))
            else:
                found.work[path] = FileStamp.of(level[path])
        level = below
    return found


def list_scratch(layer: WritableLayer, new: NewFiles, *, thorough: bool) -> dict[str, ScratchFile]:
    """List the scratch files that the lane made. Unless `thorough`, look only where the last command added some.

    A checkout also holds all the user's installed packages. In those, only changed directories are examined.
    """
    extras, found = layer.shared.extras, {}
    since_ns = layer.history.began_ns if thorough else layer.command_start_ns or 0
    pending: list[tuple[str, str | None, bool]] = []
    for path, status in new.scratch.items():
        artifact = path if is_tool_artifact(basename(path)) else None
        if stat.S_ISDIR(status.st_mode):
            pending.append((path, artifact, thorough))
        else:
            found[path] = ScratchFile(FileStamp.of(status), artifact)
    while pending:
        check_cancelled()
        directory, artifact, parent_changed = pending.pop()
        with suppress(PermissionError):
            entries = {
                f"{directory}/{entry.name}": entry for entry in os.scandir(f"{layer.root}/{directory}")
            }
            markers = (f"{directory}/{marker}" for marker in CACHE_MARKERS)
            if not artifact and any(path in entries or path in extras.files for path in markers):
                artifact = directory
            if artifact and not thorough:
                continue
            # A directory that was moved here keeps its times, so it counts as changed if its parent does.
            changed = (parent_changed and directory not in extras.directories) or (thorough and not artifact)
            changed = changed or os.lstat(f"{layer.root}/{directory}").st_ctime_ns >= since_ns
            for path, entry in entries.items():
                is_directory = entry.is_dir(follow_symlinks=False)
                if (changed or is_directory) and not is_git_directory(entry.name):
                    inner = artifact or (path if is_tool_artifact(entry.name) else None)
                    if is_directory:
                        pending.append((path, inner, changed or thorough))
                    elif _is_changed_file(layer, path, status := entry.stat(follow_symlinks=False)):
                        found[path] = ScratchFile(FileStamp.of(status), inner)
    return found


def _is_changed_file(layer: WritableLayer, path: str, status: os.stat_result) -> bool:
    return is_file(status) and FileStamp.of(status) != layer.scratch_stamps.get(path)


def _read_visible(layer: WritableLayer, path: str) -> File | None:
    with suppress(TooLarge, PermissionError):
        return read_file(holder, path) if (holder := layer.holder_of(path)) else None
    return None
