"""From a session's log to its report."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from oplog import one_line, ops
from oplog.messages import total
from orchestrator.api import Lane
from orchestrator.report.chronicle import Chronicle, PastRound
from orchestrator.report.diffs import Diffs
from orchestrator.report.model import Check, LaneRow, Merge, Node, Overview, Report, RoundGraph, Transcript
from orchestrator.report.screen import Screen
from orchestrator.report.steps import changes_to_show, step
from orchestrator.report.timeline import timeline
from orchestrator.views import Result, cost, missing, next_step, summarize, with_program_name
from orchestrator.views.audit.reports import headline
from orchestrator.views.audit.result import AuditResult

STEP_DIFFS_MAX = 5_000
"""With more changes than this, only a lane's work as a whole gets a diff, and not each op."""


def build(chronicle: Chronicle) -> Report:
    screen = Screen(chronicle)
    diffs, lanes = Diffs(chronicle.contents, screen), _in_tree_order(chronicle)
    # The result, then lanes, then ops: what matters most has the first claim on the room for diffs.
    result = diffs.of(chronicle.state.parent.work.changes())
    work = {lane: diffs.of(lane.all_work()) if lane.parent else [] for lane in lanes}
    each_op = sum(len(changes_to_show(op)) for op in chronicle.ops) <= STEP_DIFFS_MAX

    def transcript(lane: Lane) -> Transcript:
        steps = [step(op, screen, diffs.of(changes_to_show(op)) if each_op else []) for op in lane.log]
        return Transcript(screen.text(lane.spec.label), steps, work[lane])

    overview = screen.throughout(_overview(chronicle, lanes, screen))
    return Report(overview, result, {lane.id: transcript(lane) for lane in lanes})


def _overview(chronicle: Chronicle, lanes: list[Lane], screen: Screen) -> Overview:
    result, started = Result.of(chronicle), chronicle.state.job.started
    advice = _spell(next_step(chronicle, result))
    return Overview(
        session=result.session,
        op=result.op,
        started=started.at,
        goal=started.goal,
        status=result.status,
        applied=result.applied,
        check_passed=result.check["passed"] if result.check else None,
        answer=result.answer.strip(),
        detail=_spell(result.detail),
        summary=_summary(chronicle, result, advice),
        next_step=advice if result.status != "running" else "",
        tally=dict(Counter(lane.status for lane in result.lanes).most_common()),
        usage=result.usage,
        cost=cost(result.usage),
        lanes=[_row(chronicle, lane) for lane in lanes],
        rounds=[_graph(chronicle, past, screen) for past in chronicle.rounds],
        timeline=timeline(chronicle),
        merges=list(_merges(chronicle)),
        checks=[
            Check(op.id, op.at, op.lane, op.command, op.baseline, op.status == 0, op.seconds)
            for op in chronicle.ops
            if isinstance(op, ops.Checked)
        ],
        audit=_without_secret_files(result.audit, screen) if result.audit else None,
    )


def _summary(chronicle: Chronicle, result: Result, advice: str) -> str:
    """The terminal's summary, less what the page shows above and below it."""
    if result.audit:
        return "\n".join([headline(result.audit), *missing(result), f"Cost: {cost(result.usage)}"])
    return summarize(chronicle, replace(result, answer="", detail=""), _spell).removesuffix(advice).rstrip()


def _without_secret_files(audit: AuditResult, screen: Screen) -> AuditResult:
    findings = [
        each.model_copy(update={"quote": ""}) if screen.withholds(each.path) else each
        for each in audit.findings
    ]
    return replace(audit, findings=findings)


def _spell(text: str) -> str:
    """Only `pi-lanes` reaches this program on any reader's machine, and gives away no path of the writer's."""
    return with_program_name(text, "pi-lanes")


def _in_tree_order(chronicle: Chronicle) -> list[Lane]:
    children = defaultdict[Lane | None, list[Lane]](list)
    for lane in chronicle.state.lanes.values():
        children[lane.parent].append(lane)

    def below(host: Lane | None) -> Iterator[Lane]:
        for lane in children[host]:
            yield lane
            yield from below(lane)

    return list(below(None))


def _row(chronicle: Chronicle, lane: Lane) -> LaneRow:
    usage = total(lane.usages)
    models = dict.fromkeys(op.reply.model for op in lane.log if isinstance(op, ops.Replied))
    return LaneRow(
        id=lane.id,
        name=lane.name,
        parent=lane.parent.id if lane.parent else None,
        depth=lane.depth,
        forked_at=lane.fork.op,
        status=chronicle.status_of(lane) if lane.parent else chronicle.status,
        detail=lane.trouble,
        model=", ".join(models) or None,
        locks=lane.spec.files,
        files=lane.files(),
        usage=usage,
        cost=cost(usage),
    )


def _graph(chronicle: Chronicle, past: PastRound, screen: Screen) -> RoundGraph:
    nodes = []
    for spec in past.round.locks.graph.order:
        lane = past.round.lanes[spec.name]
        before = past.before(lane)
        nodes.append(
            Node(
                lane=lane.id,
                status=chronicle.status_in(past, lane),
                task=one_line(screen.redact(spec.label), 160),
                after=[other.id for other in before if other.name in spec.after],
                after_locks=[other.id for other in before if other.name not in spec.after],
            )
        )
    cause = past.opened.cause if isinstance(past.opened, ops.Planned) else "plan"
    return RoundGraph(past.opened.id, past.parent.id, cause, past.round.plan.brief, nodes)


def _merges(chronicle: Chronicle) -> Iterator[Merge]:
    for op in chronicle.ops:
        if isinstance(op, ops.Merged) or (isinstance(op, ops.Forked) and op.conflicts):
            rung, files = (op.rung, len(op.changes)) if isinstance(op, ops.Merged) else (None, 0)
            yield Merge(op.id, op.at, op.lane, rung, files, list(op.rungs.items()), op.conflicts)
