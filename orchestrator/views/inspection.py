"""`pi lanes inspect` shows one lane in full: what it was told, what it said and what it did."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from textwrap import indent

from lanes.files import patch
from oplog import History, Op, Prompt, Reply, UserError, listed, ops
from orchestrator.session import Lane, SessionRecord
from orchestrator.views.listings import op_line
from orchestrator.views.result import LaneResult
from orchestrator.views.text import Style, Styled
from orchestrator.views.transcript import calls_in_full, describe_op

DIFF_LINES_MAX = 400
_DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red", "@": "cyan"}


@dataclass(frozen=True)
class OpFilter:
    """The filter decides which ops are shown, and how much of each."""

    search: str | None = None
    tools: bool = False

    def matches(self, record: SessionRecord, op: Op) -> bool:
        if self.tools and not (isinstance(op, ops.Ran) or (isinstance(op, ops.Replied) and op.reply.calls)):
            return False
        if self.search is None or self.search.lower() in describe_op(op).headline.lower():
            return True
        return bool(_matching_lines(record, op, self.search))

    def show(self, record: SessionRecord, op: Op) -> Iterator[str]:
        if not self.matches(record, op):
            return
        yield Styled(op_line(op, record.state.lanes[op.lane].name if self.search else ""), "bold")
        if self.search:
            yield from (f"    {line[:300]}" for line in _matching_lines(record, op, self.search))
        elif self.tools and isinstance(op, ops.Replied):
            yield from (f"    {line}" for line in calls_in_full(op.reply))
        elif not self.tools:
            if body := describe_op(op).body.rstrip():
                yield indent(body, "    ")
            yield from coloured(_diff_lines(record, op), "    ")
            yield ""

    def show_lane(self, record: SessionRecord, lane: Lane, *, inherited: bool) -> Iterator[str]:
        if self.search is None:
            yield from heading(record, lane)
        if inherited:
            yield from _inherited(lane.fork.history)
        for op in lane.transcript():
            yield from self.show(record, op)

    def as_data(self, record: SessionRecord, lane: Lane, *, inherited: bool) -> dict[str, object]:
        data = {**vars(LaneResult.of(record, lane)), "task": lane.spec.task, "forked_at": lane.fork.op}
        if inherited:
            data["inherited"] = lane.fork.history.messages()
        shown = (op for op in lane.transcript() if self.matches(record, op))
        return data | {"ops": [{**op.model_dump(mode="json"), "diff": diff_of(record, op)} for op in shown]}


def _matching_lines(record: SessionRecord, op: Op, search: str) -> list[str]:
    lines = (*describe_op(op).body.split("\n"), *_diff_lines(record, op))
    return [line for line in lines if search.lower() in line.lower()]


def heading(record: SessionRecord, lane: Lane) -> Iterator[str]:
    status = record.status_of(lane) if lane.parent else record.status
    yield Styled(f"{lane.name} ({lane.id}): {status}. {lane.trouble}".rstrip(), "bold")
    if lane.parent:
        yield f"Forked from {lane.parent.name} at op {lane.fork.op}, with {lane.spec.context} context."
    facts = {
        "Attached": listed([each.path for each in lane.spec.attached], 200),
        "Locks": listed(lane.spec.files),
        "After": listed(lane.spec.after),
        "Check": lane.spec.check,
    }
    yield from (f"{label}: {value}" for label, value in facts.items() if value)
    yield f"Command: {lane.spec.run}\n" if lane.spec.run else f"Task: {lane.spec.task}\n"


def _inherited(history: History) -> Iterator[str]:
    for message in history.messages():
        role = "user" if isinstance(message, Prompt) else "model" if isinstance(message, Reply) else "tool"
        calls = calls_in_full(message) if isinstance(message, Reply) else []
        yield Styled(f"inherited  {role}", "dim")
        yield indent("\n".join([message.text, *calls]).strip(), "    ") + "\n"


def coloured(diff_lines: Iterable[str], margin: str = "") -> Iterator[str]:
    return (Styled(margin + line, _DIFF_STYLES.get(line[:1], "plain")) for line in diff_lines)


def diff_of(record: SessionRecord, op: Op) -> str:
    """Return what a tool or a command did to the files, as a patch."""
    own = op.changes if isinstance(op, ops.Performed | ops.Ran) else ()
    return patch(own, record.contents, binary=False).decode(errors="replace")


def as_of(record: SessionRecord, prefix: str, *, including: bool) -> tuple[SessionRecord, Op]:
    """Return the session as it stood just before or just after one of its ops, and that op."""
    store = record.project.store
    _, wanted = store.find_op(prefix)
    earlier = SessionRecord(record.project, record.state.id)
    for op in store.with_origins(earlier.reader):
        if op.id != wanted or including:
            earlier.fold(op)
        if op.id == wanted:
            return earlier, op
    raise UserError(f"Session {record.state.id} has no op {prefix}.", hint="See `pi log`.")


def _diff_lines(record: SessionRecord, op: Op) -> list[str]:
    lines = diff_of(record, op).split("\n")[:-1]
    more = [f"… {len(lines) - DIFF_LINES_MAX:,} more lines"] if len(lines) > DIFF_LINES_MAX else []
    return lines[:DIFF_LINES_MAX] + more
