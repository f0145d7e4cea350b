"""This module builds a report's data from a session's log."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from oplog import map_strings, one_line, ops
from oplog.messages import total
from orchestrator.api import Lane
from orchestrator.report.diffs import Diffs
from orchestrator.report.full_record import FullRecord, PastRound
from orchestrator.report.model import Check, LaneRow, Merge, Node, Overview, Report, RoundGraph, Transcript
from orchestrator.report.sanitizer import Sanitizer
from orchestrator.report.steps import changes_to_show, transcript_step
from orchestrator.report.timeline import timeline
from orchestrator.views import Result, cost, missing, next_step, summarize, with_program_name
from orchestrator.views.audit.reports import headline
from orchestrator.views.audit.result import AuditResult
from orchestrator.views.listings import in_tree_order

STEP_DIFFS_MAX = 5_000
"""With more changes than this, only a lane's work as a whole gets a diff, and not each op."""
PROGRAM = "pi-lanes"
"""Only this name reaches the program on every reader's machine, and it reveals none of the writer's paths."""


def build(record: FullRecord) -> Report:
    sanitizer = Sanitizer(record)
    diffs, lanes = Diffs(record.contents, sanitizer), list(in_tree_order(record.state.lanes.values()))
    # The room for diffs is limited, so they are made in order of importance: the result, then lanes, then ops.
    result = diffs.of(record.state.parent.work.changes())
    work = {lane: diffs.of(lane.all_work()) if lane.parent else [] for lane in lanes}
    has_op_diffs = sum(len(changes_to_show(op)) for op in record.ops) <= STEP_DIFFS_MAX

    def transcript(lane: Lane) -> Transcript:
        steps = [transcript_step(op, sanitizer, diffs if has_op_diffs else None) for op in lane.transcript()]
        return Transcript(sanitizer.clean(lane.spec.label), steps, work[lane])

    # The keys of the overview's dictionaries are our own, so they need no cleaning.
    overview = map_strings(_overview(record, lanes, sanitizer), sanitizer.clean)
    return Report(overview, result, {lane.id: transcript(lane) for lane in lanes})


def _overview(record: FullRecord, lanes: list[Lane], sanitizer: Sanitizer) -> Overview:
    result, started = Result.of(record), record.state.job.started
    advice = "" if result.status == "running" else next_step(record, result)
    return Overview(
        session=result.session,
        op=result.op,
        started=started.at,
        goal=started.goal,
        status=result.status,
        applied=result.applied,
        check_passed=result.check["passed"] if result.check else None,
        answer=result.answer.strip(),
        detail=with_program_name(result.detail, PROGRAM),
        summary=_summary(record, result),
        next_step=with_program_name(advice, PROGRAM),
        tally=dict(Counter(lane.status for lane in result.lanes).most_common()),
        usage=result.usage,
        cost=cost(result.usage),
        lanes=[_row(record, lane) for lane in lanes],
        rounds=[_graph(record, past, sanitizer) for past in record.rounds],
        timeline=timeline(record),
        merges=list(_merges(record)),
        checks=[
            Check(op.id, op.at, op.lane, op.command, op.baseline, op.status == 0, op.seconds)
            for op in record.ops
            if isinstance(op, ops.Checked)
        ],
        audit=_without_secret_files(result.audit, sanitizer) if result.audit else None,
    )


def _summary(record: FullRecord, result: Result) -> str:
    """Return the terminal's summary without the parts that the page shows elsewhere."""
    if result.audit:
        return "\n".join([headline(result.audit), *missing(result), f"Cost: {cost(result.usage)}"])
    return summarize(record, replace(result, answer="", detail=""), with_next_step=False)


def _without_secret_files(audit: AuditResult, sanitizer: Sanitizer) -> AuditResult:
    findings = [
        each.model_copy(update={"quote": ""}) if sanitizer.secret_files.hides(each.path) else each
        for each in audit.findings
    ]
    return replace(audit, findings=findings)


def _row(record: FullRecord, lane: Lane) -> LaneRow:
    usage = total(lane.usages)
    models = dict.fromkeys(op.reply.model for op in lane.log if isinstance(op, ops.Replied))
    return LaneRow(
        id=lane.id,
        name=lane.name,
        parent=lane.parent.id if lane.parent else None,
        depth=lane.depth,
        forked_at=lane.fork.op,
        status=record.status_of(lane) if lane.parent else record.status,
        detail=lane.trouble,
        model=", ".join(models) or None,
        locks=lane.spec.files,
        files=lane.files(),
        usage=usage,
        cost=cost(usage),
    )


def _graph(record: FullRecord, past: PastRound, sanitizer: Sanitizer) -> RoundGraph:
    nodes = []
    for spec in past.round.locks.graph.order:
        lane = past.round.lanes[spec.name]
        predecessors, task = past.predecessors(lane), one_line(sanitizer.redact(spec.label), 160)
        after = [other.id for other in predecessors if other.name in spec.after]
        after_locks = [other.id for other in predecessors if other.name not in spec.after]
        nodes.append(Node(lane.id, record.status_in(past, lane), task, after, after_locks))
    cause = past.opened.cause if isinstance(past.opened, ops.Planned) else "plan"
    return RoundGraph(past.opened.id, past.parent.id, cause, past.round.plan.brief, nodes)


def _merges(record: FullRecord) -> Iterator[Merge]:
    for op in record.ops:
        if isinstance(op, ops.Merged) or (isinstance(op, ops.Forked) and op.conflicts):
            rung, files = (op.rung, len(op.changes)) if isinstance(op, ops.Merged) else (None, 0)
            yield Merge(op.id, op.at, op.lane, rung, files, list(op.rungs.items()), op.conflicts)
