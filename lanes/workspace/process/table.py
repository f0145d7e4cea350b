"""This module finds a command's processes in Linux's /proc."""

import os
import threading
import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

_LISTING_AGE_S_MAX = 0.025


def parent_of(pid: int) -> int:
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        # The program's name comes first, in parentheses, and may hold any character.
        return int(file.read(4096).rpartition(b")")[2].split()[1])


def read_numbers(path: str, *names: bytes) -> dict[bytes, int]:
    """Read these fields of a /proc file whose lines look like `Name: 12 kB`. Missing fields are left out."""
    with open(path, "rb") as file:
        lines = (line.partition(b":") for line in file.read().split(b"\n"))
    return {name: int(value.split()[0]) for name, _, value in lines if name in names}


class _Listed(NamedTuple):
    inode: int
    """The inode tells a process from an earlier one with the same ID."""
    parent: int


class ProcessTable:
    """The table lists every process, because not all kernels can list the children of one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._processes: dict[int, _Listed] = {}
        self._children: dict[int, list[int]] = {}
        self._expires_at = 0.0

    def descendants(self, pid: int) -> set[int]:
        with self._lock:
            if time.monotonic() >= self._expires_at:
                self._refresh()
                self._expires_at = time.monotonic() + _LISTING_AGE_S_MAX
            children = self._children
        found, pending = set[int](), [pid]
        while pending:
            new = set(children.get(pending.pop(), ())) - found
            found |= new
            pending += new
        return found

    def _refresh(self) -> None:
        """Read only the processes that are new, or that have a new parent because the old one has ended."""
        with os.scandir("/proc") as entries:
            inodes = {int(entry.name): entry.inode() for entry in entries if entry.name.isdigit()}
        alive = {pid: known for pid, known in self._processes.items() if inodes.get(pid) == known.inode}
        processes = {pid: known for pid, known in alive.items() if known.parent in alive}
        for pid in inodes.keys() - processes.keys():
            with suppress(OSError, IndexError):
                processes[pid] = _Listed(inodes[pid], parent_of(pid))
        children = defaultdict[int, list[int]](list)
        for pid, known in processes.items():
            children[known.parent].append(pid)
        self._processes, self._children = processes, children


# All running commands share one table, so that the cost of listing does not grow with their number.
PROCESSES = ProcessTable()
