"""This benchmark compares the time and disk that a lane costs with those of `git worktree add`.

    python scenarios/bench_workspace.py REPOSITORY [--lanes 32] [--worktrees 32]

For a large repository, unpack Debian's `linux-source` and commit it with `git add -Af`. The repository
is only read: the work happens in a clone, which is removed afterwards.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Literal

import trio

from lanes.files.contents import Contents
from lanes.files.secrets import SecretFiles
from lanes.files.tree import Tree
from lanes.git.repository import Repository, git
from lanes.git.snapshot import scan
from lanes.workspace import Command, Workspace, describe, open_workspace, remove_unused_caches
from oplog import Blobs, Sandbox, Settings

SAMPLES = 9


def report(name: str, seconds: float, kilobytes: float | None = None) -> None:
    disk = "" if kilobytes is None else f"{kilobytes:14,.0f} KB"
    print(f"{name:52}{seconds * 1000:12,.1f} ms{disk}", flush=True)


def kilobytes_under(directory: Path) -> int:
    return int(subprocess.run(["du", "-sk", directory], capture_output=True).stdout.split()[0])


async def time_command(workspace: Workspace, lane: str, tree: Tree) -> float:
    started = time.perf_counter()
    result = await workspace.run(lane, tree, Command("true"))
    assert (result.status, result.files) == (0, {}), result
    return time.perf_counter() - started


async def time_lanes(workspace: Workspace, tree: Tree, lanes: int, jobs: int) -> float:
    running = trio.CapacityLimiter(jobs)

    async def run_lane(lane: str) -> None:
        async with running:
            await time_command(workspace, lane, tree)
            await workspace.release(lane)

    started = time.perf_counter()
    async with trio.open_nursery() as nursery:
        for number in range(lanes):
            nursery.start_soon(run_lane, f"batch-{number}")
    return time.perf_counter() - started


async def measure(
    repository: Repository, backend: Literal["overlay", "checkout"], lanes: int, cache: Path
) -> None:
    settings = Settings(sandbox=Sandbox(backend=backend))
    if refusal := describe(repository, settings.sandbox).refusal:
        print(f"{backend}: {refusal}")
        return
    blobs = Blobs(repository.sessions_dir / "blobs")
    found = scan(repository, SecretFiles(), into=blobs)
    contents = Contents(repository.objects_dir, blobs)
    job = (repository, contents, found.pin(repository, blobs), found.base, settings)
    tree = Tree(found.base)
    async with open_workspace(*job) as workspace:
        seconds = await time_command(workspace, "first", tree)
        report(f"{backend}: first command, cold", seconds, kilobytes_under(cache))
        os.sync()
        # Each further checkout is a whole copy, so one sample is enough.
        names = [f"more-{number}" for number in range(SAMPLES if backend == "overlay" else 1)]
        before = kilobytes_under(cache)
        seconds = statistics.median([await time_command(workspace, name, tree) for name in names])
        report(f"{backend}: one more lane", seconds, (kilobytes_under(cache) - before) / len(names))
        again = [await time_command(workspace, "first", tree) for _ in range(SAMPLES)]
        report(f"{backend}: one more command", statistics.median(again))
        for name in ("first", *names):
            await workspace.release(name)
        jobs = lanes if backend == "overlay" else 2
        seconds = await time_lanes(workspace, tree, lanes, jobs)
        report(f"{backend}: {lanes} lanes, {jobs} at once", seconds, kilobytes_under(cache))
    if backend == "overlay":
        async with open_workspace(*job) as workspace:
            report(f"{backend}: first command of a later job", await time_command(workspace, "first", tree))
    await trio.sleep(1)
    remove_unused_caches(repository, dry_run=False)


def measure_worktrees(repository: Repository, count: int) -> None:
    """Add the worktrees in turn, since they race on git's locks. Each is removed, untimed, to save disk."""
    worktree, seconds, kilobytes = repository.root.with_name("worktree"), [], 0
    for _ in range(count):
        started = time.perf_counter()
        repository.git("worktree", "add", "--detach", str(worktree))
        seconds.append(time.perf_counter() - started)
        kilobytes = kilobytes or kilobytes_under(worktree)
        repository.git("worktree", "remove", "--force", str(worktree))
    report("git worktree add: one", statistics.median(seconds), kilobytes)
    report(f"git worktree add: {count}", sum(seconds), kilobytes * count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--lanes", type=int, default=32)
    parser.add_argument("--worktrees", type=int, default=32)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        directory = Path(name)
        git(directory, "clone", "--shared", str(arguments.repository.resolve()), "clone")
        repository = Repository.discover(directory / "clone")
        os.environ["XDG_CACHE_HOME"] = str(directory / "cache")
        print(f"{len(repository.records('ls-files', '-z')):,} files, {os.cpu_count()} cores")
        measure_worktrees(repository, arguments.worktrees)
        for backend in ("overlay", "checkout"):
            os.sync()
            trio.run(measure, repository, backend, arguments.lanes, directory / "cache")


if __name__ == "__main__":
    main()
