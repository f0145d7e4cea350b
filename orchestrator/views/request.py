"""Rebuilding the request that an op sent. Requests are not stored, since they follow from the log."""

from dataclasses import replace

from lanes.agent.attachments import Attachments
from lanes.agent.compaction import summary_request
from lanes.models import Request, body_of
from oplog import UserError, ops
from orchestrator.config.providers import redactor_for
from orchestrator.engine.budgeted_model import complete_request
from orchestrator.session import Project, SessionRecord
from orchestrator.views.inspection import as_of


def request_of(project: Project, prefix: str) -> bytes:
    record, op = as_of(SessionRecord(project, project.store.find_op(prefix)[0]), prefix, including=False)
    if isinstance(op, ops.Replied):
        model, history = op.reply.model, record.state.lanes[op.lane].dialogue.history
    elif isinstance(op, ops.Compacted) and op.model:
        lane = record.state.lanes[op.lane]
        whole = lane.round.history if op.of == "fork" and lane.round else lane.dialogue.answered_part()
        model, history = op.model, summary_request(whole, op.abridged_to)
    else:
        raise UserError(
            f"Op {op.id} is of kind {op.kind}, and sent no request.", hint="See `pi log --kind replied`."
        )
    state = record.state
    redact = redactor_for(
        project.repository,
        record.contents.blobs,
        state.job.started.base,
        state.job.base.files_under,
        state.job.settings,
    )
    attachments = Attachments(state.job.base, record.contents, redact)
    request = complete_request(Request(op.lane, model, state.preamble, history), state, attachments)
    return body_of(replace(request, output_max=op.output_max), state.job.settings)
