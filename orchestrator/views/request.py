"""The request that an op sent. Nothing of it is stored: it follows from the log, as it did the first time."""

from dataclasses import replace

from lanes.agent.attachments import Attachments
from lanes.agent.compaction import summary_request
from lanes.files.redaction import Redactor, known_secrets
from lanes.models import Request, body_of
from oplog import UserError, ops
from orchestrator.gate import in_its_place
from orchestrator.record import Project, Record
from orchestrator.views.inspection import as_of


def request_of(project: Project, prefix: str) -> bytes:
    record, op = as_of(Record(project, project.store.find_op(prefix)[0]), prefix, including=False)
    if isinstance(op, ops.Replied):
        model, history = op.reply.model, record.state.lanes[op.lane].history
    elif isinstance(op, ops.Compacted) and op.model:
        lane = record.state.lanes[op.lane]
        whole = lane.round.history if op.of == "fork" and lane.round else lane.answered_part()
        model, history = op.model, summary_request(whole, op.abridged_to)
    else:
        raise UserError(
            f"Op {op.id} is of kind {op.kind}, and sent no request.", hint="See `pi log --kind replied`."
        )
    state = record.state
    redact = Redactor(known_secrets(project.repository.root, state.job.base.files_under, state.job.settings))
    request = in_its_place(
        Request(op.lane, model, state.preamble, history),
        state,
        Attachments(state.job.base, record.contents, redact),
    )
    return body_of(replace(request, output_max=op.output_max), state.job.settings)
