"""Lanes in brief: what the parent is told of a round, and what the user confirms before it."""

from collections import Counter
from collections.abc import Sequence
from textwrap import indent

from oplog import clipped, counted, exit_status, listed, one_line, ops
from orchestrator.session import Lane, Round

DIGEST_CHARACTERS_MAX = 8_000
CHECK_CHARACTERS_MAX = 3_000
PLAN_LANES_MAX = 40


def of_round(lanes: Sequence[Lane], checked: ops.Checked | None, blame: str) -> str:
    """Describe how a round ended, with failures first. The length is bounded however many lanes there are."""
    tally = ", ".join(f"{count} {status}" for status, count in Counter(lane.status for lane in lanes).items())
    lines, room = [f"{counted(len(lanes), 'lane')} ended: {tally}."], DIGEST_CHARACTERS_MAX
    share = max(200, room // len(lanes) - 20)
    ranked = sorted(lanes, key=lambda lane: (lane.succeeded, lane.status in ("merged", "skipped")))
    for index, lane in enumerate(ranked):
        entry = clipped(summary(lane), share)
        if (room := room - len(entry)) < 0:
            lines.append(f"{len(ranked) - index} more are not shown.")
            break
        lines.append(entry)
    if checked and checked.status == 0:
        lines.append(f"The check `{checked.command}` passed on the combined tree.")
    elif checked:
        failure = (
            f"The check `{checked.command}` failed on the combined tree ({exit_status(checked.status)}):"
        )
        lines += failure, checked.output[-CHECK_CHARACTERS_MAX:], blame
    if not all(lane.succeeded for lane in lanes):
        lines.append(
            "Work that did not merge is not in your files. Use inspect, and fanout to continue a lane. "
            "You can also settle a conflict by rewriting the conflicting lines yourself."
        )
    return "\n".join(filter(None, lines))


def summary(lane: Lane) -> str:
    files = f" Files: {listed(lane.files(), 8)}." if lane.files() else ""
    said = lane.dialogue.answer or (
        lane.attempt.ran.output[-500:] if lane.attempt.ran and lane.attempt.ran.status else ""
    )
    headline = f"{lane.name}: {lane.status}. {lane.trouble}".strip() + files
    return f"{headline}\n{indent(said.strip(), '  ')}" if said else headline


def of_plan(round: Round) -> list[str]:
    plan = round.plan
    lines = [f"The plan has {counted(len(plan.lanes), 'lane')}:"]
    for spec in plan.lanes[:PLAN_LANES_MAX]:
        what = listed([each.path for each in spec.attached], 3) or spec.label
        lines.append(f"  {spec.name}: {one_line(what, 100)}")
        facts = {
            "locks": listed(spec.files, 4),
            "after": listed(spec.after),
            "waits for the locks of": listed(
                [name for name in round.locks.before(spec.name) if name not in spec.after]
            ),
            "check": spec.check,
            "model": spec.model,
        }
        lines += (f"      {key}: {value}" for key, value in facts.items() if value)
    if len(plan.lanes) > PLAN_LANES_MAX:
        lines.append(f"  and {len(plan.lanes) - PLAN_LANES_MAX} more")
    return lines
