"""A quicker read of a log, for views that show most lanes only in sum."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import orjson

from oplog import Change, Op, Usage, frames, ops
from orchestrator.record import Project, Record, without_collecting
from orchestrator.state import Lane


class Skimmed(Record):
    """Nearly all of a log is lanes' turns. For a lane that has ended, only their usage and net changes are kept.

    Such a lane's `history` and `log` are then incomplete, so this is no basis for going on with a session.
    """

    def __init__(
        self, project: Project, session: str, wanted: Callable[[Lane], bool] = lambda lane: False
    ) -> None:
        super().__init__(project, session)
        self._wanted = wanted
        self.contents.learn_more = self._learn_all_edits

    def catch_up(self) -> list[Op]:
        """Returns no ops."""
        self.running = self.project.store.is_running(self.state.id)
        held = defaultdict[bytes, list[bytes]](list)
        with without_collecting():
            for line in self.reader.lines():
                envelope = frames.ENVELOPE.match(line)
                if envelope and envelope["kind"] in (b"replied", b"performed"):
                    held[envelope["lane"]].append(line)
                    continue
                op = frames.parse(line)
                # A job's start or a resumption bears on every lane.
                for lane in list(held) if isinstance(op, ops.Started | ops.Resumed) else [op.lane.encode()]:
                    self._fold_turns(held.pop(lane, []), op)
                if isinstance(op, ops.Merged) and (host := self.state.lanes[op.lane].host):
                    self._fold_turns(held.pop(host.id.encode(), []), None)
                for each in self.project.store.with_origins([op]):
                    self.fold(each)
            for lines in held.values():
                self._fold_turns(lines, None)
        self.state.last_op = self.reader.last_id
        return []

    def _fold_turns(self, lines: list[bytes], following: Op | None) -> None:
        lane = self.state.lanes[following.lane] if lines and isinstance(following, ops.Ended) else None
        if (
            lane
            and lane.host
            and not lane.children
            and not lane.pending
            and not (self._wanted(lane) or self.state.job.started.audit)
        ):
            turns = [orjson.loads(line) for line in lines]
            # From its last reply on, it is folded in full, for its answer and its open calls.
            last = max(index for index, turn in enumerate(turns) if turn["kind"] == "replied")
            _add_up(lane, turns[:last])
            lines = lines[last:]
        for line in lines:
            self.fold(frames.parse(line))

    def _learn_all_edits(self) -> None:
        whole = Record(self.project, self.state.id)
        whole.contents = self.contents
        whole.catch_up()


def _add_up(lane: Lane, turns: list[dict[str, Any]]) -> None:
    usages = [turn["usage"] for turn in turns if "usage" in turn]
    for priced in (True, False):
        if part := [usage for usage in usages if ("usd" in usage) == priced]:
            keys = ("input", "cached", "output", "usd")[: 3 + priced]
            lane.usages.append(Usage(**{key: sum(usage[key] for usage in part) for key in keys}))
    net: dict[str, dict[str, Any]] = {}
    for turn in turns:
        for change in turn.get("changes", ()):
            net.setdefault(change["path"], {"path": change["path"], "before": change.get("before")})[
                "after"
            ] = change.get("after")
    lane.change(tuple(Change.model_validate_json(orjson.dumps(change)) for change in net.values()))
