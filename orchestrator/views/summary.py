"""A summary says how a job ended: its lanes, a diffstat, the check, the cost and the next command."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from lanes.files import Contents, Globs
from lanes.files.diff import line_counts
from oplog import Change, Usage, counted, listed, ops
from orchestrator.session import SessionRecord
from orchestrator.views.program import with_program_name
from orchestrator.views.result import LaneResult, Result
from orchestrator.views.text import table

ROWS_MAX = 30
OUTPUT_LINES_MAX = 15
CHECK_LINES_MAX = 3


def summarize(record: SessionRecord, result: Result, *, with_next_step: bool = True) -> str:
    advice = with_program_name(next_step(record, result)) if with_next_step else ""
    sections = [
        [result.answer.strip()],
        [*_lanes(record, result), *_untouched(record), *_to_review(record), *dropped(result)],
        list(diffstat(record.state.parent.work.changes(), record.contents)),
        [*_check_and_delivery(record, result), f"Cost: {cost(result.usage)}", advice],
    ]
    return "\n\n".join(filter(None, ("\n".join(filter(None, lines)) for lines in sections)))


def price(usage: Usage) -> str:
    return "" if usage.usd is None else f"${usage.usd:,.{2 if usage.usd >= 0.1 else 4}f}"


def cost(usage: Usage) -> str:
    if not usage.input and not usage.output:
        return "no model was used."
    return f"{usage.input:,} tokens in ({usage.cached:,} cached), {usage.output:,} out; {price(usage) or 'price unknown'}."


def tally(lanes: Sequence[LaneResult]) -> str:
    counts = Counter(lane.status for lane in lanes)
    return f"{counted(len(lanes), 'lane')}: {', '.join(f'{n:,} {status}' for status, n in counts.items())}"


def diffstat(changes: Sequence[Change], contents: Contents) -> Iterator[str]:
    if not changes:
        return
    counts = {change.path: line_counts(change, contents) for change in changes}
    # All deletions are shown, and first, so that a long list cannot hide one.
    deleted = sum(change.after is None for change in changes)
    shown = sorted(changes, key=lambda change: change.after is not None)[: deleted + ROWS_MAX]
    notes = {"deleted": "deleted", "added": "new", "modified": ""}
    rows = [(f" {each.path}", "+{} -{}".format(*counts[each.path]), notes[each.verb]) for each in shown]
    yield from table(rows)
    if len(changes) > len(shown):
        yield f" and {len(changes) - len(shown):,} more"
    added, removed = (sum(column) for column in zip(*counts.values(), strict=True))
    yield f" {counted(len(changes), 'file')} changed{f' ({deleted:,} deleted)' if deleted else ''}, +{added:,} -{removed:,}"


def missing(result: Result) -> list[str]:
    """List the lanes whose work is not in the result."""
    unmerged = [lane for lane in result.lanes if lane.status not in ("merged", "unchanged")]
    rows = [(f"  {lane.name}", lane.status, lane.detail) for lane in unmerged[:ROWS_MAX]]
    more = [f"  and {len(unmerged) - ROWS_MAX:,} more"] if len(unmerged) > ROWS_MAX else []
    return table(rows) + more


def dropped(result: Result) -> list[str]:
    rows = [(f"  {path}", reason) for path, reason in islice(result.dropped.items(), ROWS_MAX)]
    return (
        [f"Changes to {counted(len(result.dropped), 'path')} cannot be delivered:", *table(rows)]
        if rows
        else []
    )


def drift_warning(result: Result) -> str:
    return "Your files changed during the run, and were merged with the result." if result.drifted else ""


def _lanes(record: SessionRecord, result: Result) -> Iterator[str]:
    if result.lanes:
        yield f"{tally(result.lanes)}."
        yield from missing(result)
    calls = [op for op in record.state.parent.log if isinstance(op, ops.Performed) and op.tool == "fanout"]
    if calls and calls[-1].result.error and calls[-1].at >= record.state.job.started.at:
        yield f"The parent's last plan was rejected. {calls[-1].result.text}"
    for lane in record.state.job.lanes.values():
        if (ran := lane.attempt.ran) and ran.status != 0:
            if ran.output:
                yield f"The command of {lane.name} ended with:"
                yield from (f"  {line}" for line in ran.output.split("\n")[-OUTPUT_LINES_MAX:])
            break


def _untouched(record: SessionRecord) -> Iterator[str]:
    """Name the files that a lane was given by name and left as they were. A sweep may have missed them."""
    left = []
    for lane in record.state.job.lanes.values():
        changed = set(lane.files())
        if lane.succeeded:
            left += [path for path in lane.spec.files if path not in changed and lane.tree.get(path)]
    if left:
        yield f"{counted(len(left), 'matched file')} stayed unchanged: {listed(sorted(left), ROWS_MAX)}."


def _to_review(record: SessionRecord) -> Iterator[str]:
    """List what was decided on the user's behalf."""
    job = record.state.job
    merges = [each for lane in (record.state.parent, *job.lanes.values()) for each in lane.child_merges]
    by_rung = defaultdict[tuple[str, str], list[str]](list)
    for lane, merged in merges:
        for path, rung in merged.rungs.items():
            by_rung[path, rung].append(lane.name)
    if by_rung:
        yield "Merged beyond git's own merge:"
        rows = [(f"  {path}", f"by {rung}", listed(names, 5)) for (path, rung), names in by_rung.items()]
        yield from table(rows)
    unclaimed = []
    for lane in job.lanes.values():
        if lane.spec.files and lane.succeeded:
            claim = Globs(lane.spec.files)
            unclaimed += [f"{path} ({lane.name})" for path in lane.files() if not claim.matches(path)]
    if unclaimed:
        yield f"Changed outside the lane's own files: {listed(unclaimed, ROWS_MAX)}."
    if judges := list(filter(job.check_files(record.contents), job.work.paths())):
        yield f"Changed files that define the check: {listed(judges, ROWS_MAX)}."
    if job.repair_edits:
        yield "Changed to make a check pass:"
        yield from table([(f"  {path}", f"by {name}") for path, name in job.repair_edits.items()])


def _check_and_delivery(record: SessionRecord, result: Result) -> Iterator[str]:
    job = record.state.job
    if result.check and result.check["passed"] and (result.files or result.status == "done"):
        yield f"The check passed: {result.check['command']}"
    elif result.files and not result.check:
        reason = "the check has not run on this tree" if job.check else "no --check was given"
        yield f"Unchecked: {reason}."
    yield with_program_name(result.detail)
    if (checked := record.final_check()) and checked.status != 0 and not job.final_tree:
        # The end of the output has any note from the sandbox, such as a limit that the check reached.
        yield from (f"  {line}" for line in checked.output.splitlines()[-CHECK_LINES_MAX:])
    plans = (op for op in record.state.parent.log if isinstance(op, ops.Planned) and op.at >= job.started.at)
    others = [check for check in dict.fromkeys(op.plan.check for op in plans) if check and check != job.check]
    if others and not job.settings.check:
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
    job = record.state.job
    if result.status in ("paused", "crashed"):
        remedy = f" {job.paused.remedy}" if job.paused and job.paused.remedy else ""
        return f"Next: `pi replay {result.op}{remedy}` goes on from here{', with a larger total' if remedy else ''}."
    steps = []
    if unmerged := [lane for lane in result.lanes if lane.status not in ("merged", "unchanged")]:
        steps.append(f"`pi lanes inspect {shlex.quote(unmerged[0].name)}` shows what happened")
    if conflicted := next((lane for lane in unmerged if lane.status == "conflicted"), None):
        steps.append(f"`pi resolve {shlex.quote(conflicted.name)} --edit` settles it, or --ours or --theirs")
    if result.check and not result.check["passed"]:
        steps.append(f"`pi replay {result.op}` runs the check again, or another with --check CMD")
    if unmerged or record.state.parent.cut_short:
        steps.append(f"`pi replay {result.op}` tries again")
    elif job.started.plan_file:
        plan_file = shlex.quote(record.project.shown(job.started.plan_file))
        steps.append(f"read it, then run `pi plan --fanout --from {plan_file}`")
    if result.applied:
        steps.append("`git diff` shows the change, and `pi undo` takes it back")
    elif result.files:
        taken = "the result" if result.status == "done" else "what there is"
        steps.append(f"`pi apply --session {result.session}` takes {taken}")
    return f"Next: {'; '.join(steps)}." if steps else ""
