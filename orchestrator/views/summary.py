"""How a job ended: its lanes, a diffstat, the check, the cost and the next command."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from lanes.files import Contents, Globs
from lanes.files.diff import line_counts
from oplog import Change, Usage, counted, listed, ops
from orchestrator.session import SessionRecord
from orchestrator.views.result import Result
from orchestrator.views.text import table

ROWS_MAX = 30
OUTPUT_LINES_MAX = 15

Spell = Callable[[str], str]
"""Rewrites the `pi` commands in our own words so that they reach this program."""


def summarize(record: SessionRecord, result: Result, spell: Spell) -> str:
    sections = [
        [result.answer.strip()],
        [*_lanes(record, result), *_untouched(record), *_to_review(record)],
        list(diffstat(record.state.parent.work.changes(), record.contents)),
        [*_verdict(record, result, spell), f"Cost: {cost(result.usage)}", spell(next_step(record, result))],
    ]
    return "\n\n".join(filter(None, ("\n".join(filter(None, lines)) for lines in sections)))


def cost(usage: Usage) -> str:
    if not usage.input and not usage.output:
        return "no model was used."
    price = "price unknown" if usage.usd is None else f"${usage.usd:,.{2 if usage.usd >= 0.1 else 4}f}"
    return f"{usage.input:,} tokens in ({usage.cached:,} cached), {usage.output:,} out; {price}."


def diffstat(changes: Sequence[Change], contents: Contents) -> Iterator[str]:
    if not changes:
        return
    counts = {change.path: line_counts(change, contents) for change in changes}
    # All deletions are shown, and first, so that a long list cannot hide one.
    deleted = sum(change.after is None for change in changes)
    shown = sorted(changes, key=lambda change: change.after is not None)[: deleted + ROWS_MAX]
    notes = {"deleted": "deleted", "added": "new", "modified": ""}
    yield from table(
        [(f" {each.path}", "+{} -{}".format(*counts[each.path]), notes[each.verb]) for each in shown]
    )
    if len(changes) > len(shown):
        yield f" and {len(changes) - len(shown):,} more"
    added, removed = (sum(column) for column in zip(*counts.values(), strict=True))
    yield f" {counted(len(changes), 'file')} changed{f' ({deleted:,} deleted)' if deleted else ''}, +{added:,} -{removed:,}"


def missing(result: Result) -> list[str]:
    """The lanes whose work is not in the result."""
    lacking = [lane for lane in result.lanes if lane.status not in ("merged", "unchanged")]
    rows = [(f"  {lane.name}", lane.status, lane.detail) for lane in lacking[:ROWS_MAX]]
    return [*table(rows), *([f"  and {len(lacking) - ROWS_MAX:,} more"] if len(lacking) > ROWS_MAX else [])]


def drift_warning(result: Result) -> str:
    warning = "Your files changed during the run and were merged in, so the result is no longer the tree that was checked."
    if result.drifted and not result.check:
        return "Your files changed during the run, and were merged with the result."
    return warning if result.drifted else ""


def _lanes(record: SessionRecord, result: Result) -> Iterator[str]:
    if result.lanes:
        tally = Counter(lane.status for lane in result.lanes)
        yield f"{counted(len(result.lanes), 'lane')}: {', '.join(f'{n:,} {status}' for status, n in tally.items())}."
        yield from missing(result)
    calls = [op for op in record.state.parent.log if isinstance(op, ops.Performed) and op.tool == "fanout"]
    if calls and calls[-1].result.error and calls[-1].at >= record.state.job.started.at:
        yield f"The parent's last plan was rejected. {calls[-1].result.text}"
    failed = next(
        (
            lane
            for lane in record.state.job.lanes.values()
            if lane.attempt.ran and lane.attempt.ran.status != 0
        ),
        None,
    )
    if failed and failed.attempt.ran and failed.attempt.ran.output:
        yield f"The command of {failed.name} ended with:"
        yield from (f"  {line}" for line in failed.attempt.ran.output.split("\n")[-OUTPUT_LINES_MAX:])


def _untouched(record: SessionRecord) -> Iterator[str]:
    """Files that a lane was given by name and left as they were: the ones that a sweep may have missed."""
    left = []
    for lane in record.state.job.lanes.values():
        changed = set(lane.files())
        left += [
            path for path in lane.spec.files if lane.succeeded and path not in changed and lane.tree.get(path)
        ]
    if left:
        yield f"{counted(len(left), 'matched file')} stayed unchanged: {listed(sorted(left), ROWS_MAX)}."


def _to_review(record: SessionRecord) -> Iterator[str]:
    """What was decided on the user's behalf."""
    job = record.state.job
    merges = [each for lane in (record.state.parent, *job.lanes.values()) for each in lane.child_merges]
    by_rung = defaultdict[tuple[str, str], list[str]](list)
    for lane, merged in merges:
        for path, rung in merged.rungs.items():
            by_rung[path, rung].append(lane.name)
    if by_rung:
        yield "Merged beyond git's own merge:"
        yield from table(
            [(f"  {path}", f"by {rung}", listed(names, 5)) for (path, rung), names in by_rung.items()]
        )
    claims = (
        (lane, Globs(lane.spec.files).matches)
        for lane in job.lanes.values()
        if lane.spec.files and lane.succeeded
    )
    if strays := [
        f"{path} ({lane.name})" for lane, claimed in claims for path in lane.files() if not claimed(path)
    ]:
        yield f"Changed outside the lane's own files: {listed(strays, ROWS_MAX)}."
    if job.repair_edits:
        yield "Changed to make a check pass:"
        yield from table([(f"  {path}", f"by {name}") for path, name in job.repair_edits.items()])


def _verdict(record: SessionRecord, result: Result, spell: Spell) -> Iterator[str]:
    job = record.state.job
    if result.check and result.check["passed"]:
        yield f"The check passed: {result.check['command']}"
    elif result.files and not result.check:
        yield (
            "Unchecked: the check has not run on this tree."
            if job.check
            else "Unchecked: no --check was given."
        )
    yield spell(result.detail)
    proposed = (
        op.plan.check
        for op in record.state.parent.log
        if isinstance(op, ops.Planned) and op.at >= job.started.at
    )
    if not job.settings.check and (
        others := [check for check in dict.fromkeys(proposed) if check and check != job.check]
    ):
        yield f"The planner also proposed, as checks that did not decide: {listed(others)}"
    baseline = record.state.baseline(job.check)
    if baseline and baseline.status != 0 and result.check and not result.check["passed"]:
        yield "It already failed on the base, before any change."
    yield drift_warning(result)
    if job.started.plan_file and result.status == "done":
        yield f"Wrote {record.project.shown(job.started.plan_file)}."
    elif result.applied:
        yield "Applied to your working tree, as uncommitted changes."
    else:
        yield "Not applied." if result.files else "No file was changed."


def next_step(record: SessionRecord, result: Result) -> str:
    job, session = record.state.job, f"--session {result.session}"
    if result.status in ("paused", "crashed"):
        remedy = f" {job.paused.remedy}" if job.paused and job.paused.remedy else ""
        return f"Next: `pi replay {result.op}{remedy}` goes on from here{', with a larger total' if remedy else ''}."
    steps = []
    if trouble := [lane for lane in result.lanes if lane.status not in ("merged", "unchanged")]:
        steps.append(f"`pi lanes inspect {shlex.quote(trouble[0].name)}` shows what happened")
    if stuck := next((lane for lane in trouble if lane.status == "conflicted"), None):
        steps.append(f"`pi resolve {shlex.quote(stuck.name)} --edit` settles it, or --ours or --theirs")
    if result.check and not result.check["passed"]:
        steps.append(f"`pi replay {result.op} --check CMD` tries another check")
    if trouble or record.state.parent.cut_short:
        steps.append(f"`pi replay {result.op}` tries again")
    elif job.started.plan_file:
        steps.append(
            f"read it, then run `pi plan --fanout --from {shlex.quote(record.project.shown(job.started.plan_file))}`"
        )
    if result.applied:
        steps.append("`git diff` shows the change, and `pi undo` takes it back")
    elif result.files:
        steps.append(
            f"`pi apply {session}` takes {'the result' if result.status == 'done' else 'what there is'}"
        )
    return f"Next: {'; '.join(steps)}." if steps else ""
