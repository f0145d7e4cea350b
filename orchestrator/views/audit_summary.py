"""How an audit ended, in a few lines for the terminal."""

import shlex

from orchestrator.session import SessionRecord
from orchestrator.views.audit.reports import headline
from orchestrator.views.program import with_program_name
from orchestrator.views.result import Result
from orchestrator.views.summary import cost, missing, next_step


def summarize_audit(record: SessionRecord, result: Result) -> str:
    job, shown = record.state.job, record.project.shown
    assert job.started.audit and result.audit
    delivery = job.started.audit.delivery
    lines = [*missing(result), result.detail, headline(result.audit), f"Cost: {cost(result.usage)}"]
    if any(lane.ending and lane.ending.failure == "overflow" for lane in job.lanes.values()):
        lines.append("A lower --shard-tokens makes smaller shards.")
    if delivery.output:
        lines.append(f"Wrote {shown(delivery.output)}.")
    if delivery.plan and job.finished and job.finished.wrote:
        lines.append(
            with_program_name(f"Next: `pi plan --fanout --from {shlex.quote(shown(delivery.plan))}`")
        )
    elif delivery.plan and job.finished:
        lines.append("No finding was confirmed, so there is no plan.")
    return "\n".join(filter(None, [*lines, with_program_name(next_step(record, result))]))
