"""This module builds the plan for `--each` without a model: every matching file goes to exactly one lane."""

import os
import re
import shlex
from collections.abc import Sequence
from hashlib import sha256
from math import ceil
from typing import NamedTuple

from lanes.files import Contents, Globs, Listing, Tree
from oplog import LaneSpec, Plan, SweepScope, UserError, storable
from orchestrator.plan.batches import takes_files
from orchestrator.plan.graph import LANES_MAX, is_outside_repository
from orchestrator.plan.imports import import_graph
from orchestrator.plan.markdown import in_quotes
from orchestrator.plan.partition import partition


class _LaneSizing(NamedTuple):
    lane_bytes: int
    overhead_bytes: int
    """Each file weighs this much more than its size, for a model's turns or a command's time to open it."""


# A lane reads about 20,000 tokens, which leaves room for edits and test output in a small context window.
_MODEL_SIZING = _LaneSizing(lane_bytes=80_000, overhead_bytes=4_000)
_COMMAND_SIZING = _LaneSizing(lane_bytes=4_000_000, overhead_bytes=8_000)


def plan_each(
    tree: Tree,
    contents: Contents,
    *,
    globs: Sequence[str],
    exclude: Sequence[str] = (),
    task: str | None,
    run: str | None,
    lane_check: str | None = None,
    lanes: int | None = None,
    sample: int | None = None,
) -> Plan:
    """Build the plan, or raise `UserError`. `{files}` is left in the commands for `expand_files`."""
    _check_options(task, run, lanes, sample)
    listing = tree.listing()
    paths = _matching_paths(listing, globs, exclude)
    if sample:
        # Sorting by hash spreads the sample over the repository, and makes a larger sample include a smaller.
        paths = sorted(paths, key=lambda path: sha256(os.fsencode(path)).digest())[:sample]
    sizing = _COMMAND_SIZING if run else _MODEL_SIZING
    weights: dict[str, int] = {}

    def read_and_weigh(path: str) -> bytes:
        content = contents.read(listing[path].oid)
        weights[path] = len(content) + sizing.overhead_bytes
        return content

    imports = {} if run else import_graph(paths, read_and_weigh)
    for path in paths:
        if path not in weights:
            read_and_weigh(path)
    if lanes is None:
        needed = ceil(sum(min(weight, sizing.lane_bytes) for weight in weights.values()) / sizing.lane_bytes)
        # A command that is not told its files would do the whole job in every lane.
        lanes = 1 if run and not takes_files(run) else needed
    if (count := min(lanes, len(paths))) > LANES_MAX:
        message = f"{len(paths):,} files would take {count:,} lanes, and the most is {LANES_MAX:,}."
        raise UserError(message, hint="Narrow the glob, or ask for fewer lanes with --lanes.")
    specs = (
        LaneSpec(
            name=f"each-{number:0{len(str(count))}}",
            task=_task_with_files(task, files) if task else "",
            files=tuple(files),
            run=run or None,
            check=lane_check,
        )
        for number, files in enumerate(partition(weights, imports, count), 1)
    )
    return Plan(lanes=tuple(specs), sweep=SweepScope(globs=tuple(globs), sampled=bool(sample)))


def _check_options(task: str | None, run: str | None, lanes: int | None, sample: int | None) -> None:
    hint = "Give a TASK for a model, or --run 'COMMAND {files}'."
    if task and run:
        raise UserError("--each takes a task or --run, not both.", hint=hint)
    if not (task or run or "").strip():
        raise UserError("--each has nothing to do with the files.", hint=hint)
    for option, number in ("--lanes", lanes), ("--sample", sample):
        if number is not None and number < 1:
            raise UserError(f"{option} cannot be {number}.", hint="Give 1 or more, or leave it out.")


def _matching_paths(listing: Listing, globs: Sequence[str], exclude: Sequence[str]) -> list[str]:
    for glob in filter(is_outside_repository, (*globs, *exclude)):
        hint = "Write globs from the repository's root, with no '..', such as 'src/**'."
        raise UserError(f"{glob!r} is not a path within the repository.", hint=hint)
    files = {path for path, entry in listing.items() if entry.mode != "link"}
    matched = sorted(filter(Globs(globs, listing).matches, files))
    for glob in globs:
        if glob not in files and not any(map(Globs([glob], listing).matches, matched)):
            raise UserError(f"No file matches {glob!r}.", hint=_no_match_hint(glob, listing))
    excluded = Globs(exclude, listing)
    if paths := [path for path in matched if not excluded.matches(path)]:
        return paths
    raise UserError("--exclude leaves none of the files that --each matches.", hint="Exclude less.")


def _no_match_hint(glob: str, listing: Listing) -> str:
    if any(map(Globs([glob], listing).matches, listing)):
        return "It matches only symbolic links, which are left out. Name the files that they point to."
    glob = glob.removeprefix("./")
    deeper = re.sub(r"[^/]*$", r"**/\g<0>", glob, count=1)
    guesses = {
        f"**/{glob}": "Globs start at the repository's root",
        deeper: "`*` does not cross `/`" if "*" in glob else "Globs start at the repository's root",
        glob.replace("\\", "/"): "Directories are divided by `/`",
        glob.strip("'\" "): "Its quotes or spaces were taken as part of it",
    }
    for guess, reason in guesses.items():
        if guess and any(map(Globs([guess]).matches, listing)):
            return f"{reason}: try {shlex.quote(guess)}."
    return "Globs start at the repository's root, and ignored files are left out. See `git ls-files`."


def _task_with_files(task: str, paths: list[str]) -> str:
    listed = "\n".join(f"- {path if path.isprintable() else in_quotes(path)}" for path in paths)
    return f"{storable(task)}\n\nYour files:\n{listed}"
