"""A quicker read of a log, for views that show only the totals of most lanes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from oplog import Change, Op, Reply, ToolCall, ToolResult, Usage, frames, ops
from orchestrator.session.lane import Lane
from orchestrator.session.record import Project, SessionRecord

_CONDENSED_REPLY = Reply(model="", calls=(ToolCall(id="", name="", arguments=""),))


class SkimmedRecord(SessionRecord):
    """Nearly all of a log is lanes' turns. Those of a lane that has ended are condensed before the fold.

    Such a lane's history and ops are then incomplete, so a session cannot be continued from this record.
    """

    def __init__(
        self, project: Project, session: str, in_full: Callable[[Lane], bool] = lambda lane: False
    ) -> None:
        super().__init__(project, session)
        self._in_full = in_full
        self.contents.learn_more = self._learn_all_edits

    def read_new_ops(self) -> Iterator[Op]:
        held = defaultdict[bytes, list[bytes]](list)
        for line in self.reader.lines():
            envelope = frames.ENVELOPE.match(line)
            if envelope and envelope["kind"] in (b"reserved", b"replied", b"performed"):
                held[envelope["lane"]].append(line)
                continue
            op = frames.parse(line)
            # The start of a job, or a resumption, affects every lane.
            for lane in list(held) if isinstance(op, ops.Started | ops.Resumed) else [op.lane.encode()]:
                yield from self._turns(held.pop(lane, []), op)
            if isinstance(op, ops.Merged) and (parent := self.state.lanes[op.lane].parent):
                yield from map(frames.parse, held.pop(parent.id.encode(), []))
            yield op
        for lines in held.values():
            yield from map(frames.parse, lines)
        self.state.last_op = self.reader.last_id

    def _turns(self, lines: list[bytes], following: Op) -> Iterator[Op]:
        if (
            lines
            and isinstance(following, ops.Ended)
            and self._may_condense(self.state.lanes[following.lane])
        ):
            turns = [orjson.loads(line) for line in lines]
            # The last reply and what follows it stay whole, for the lane's answer and its pending calls.
            last = max((index for index, turn in enumerate(turns) if turn["kind"] == "replied"), default=0)
            # A turn that dropped a change affects the job's status, so it stays whole too.
            last = 0 if any("dropped" in turn for turn in turns) else last
            yield from _condensed(following.lane, turns[:last])
            lines = lines[last:]
        yield from map(frames.parse, lines)

    def _may_condense(self, lane: Lane) -> bool:
        # A lane that only reads reports its findings in its turns, so those must be kept.
        needed = (
            lane.children
            or lane.dialogue.pending
            or lane.reserved
            or lane.spec.only_reads
            or self._in_full(lane)
        )
        return lane.parent is not None and not needed

    def _learn_all_edits(self) -> None:
        whole = SessionRecord(self.project, self.state.id)
        whole.contents = self.contents
        whole.catch_up()


def _condensed(lane: str, turns: list[dict[str, Any]]) -> Iterator[Op]:
    """Yield a few ops that cost as much as all of `turns`, and leave the files as they do."""
    usages = [turn["usage"] for turn in turns if turn["kind"] == "replied"]
    # Priced and unpriced requests are added up apart, because a sum that mixes them has no price.
    for priced in (True, False):
        if alike := [usage for usage in usages if ("usd" in usage) == priced]:
            usage = Usage(**{key: sum(each[key] for each in alike) for key in alike[0]})
            yield ops.Replied(lane=lane, reply=_CONDENSED_REPLY, usage=usage)
    changes = [change for turn in turns for change in turn.get("changes", ())]
    before = {change["path"]: change.get("before") for change in reversed(changes)}
    after = {change["path"]: change.get("after") for change in changes}
    if changes:
        net = (orjson.dumps({"path": path, "before": before[path], "after": after[path]}) for path in after)
        result = ToolResult(call="", text="")
        yield ops.Performed(
            lane=lane, tool="", result=result, changes=tuple(map(Change.model_validate_json, net))
        )
