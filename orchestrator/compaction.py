"""Whose history is summarised: the lane's own or, once for all of a round's lanes, the one that they inherit."""

from collections import defaultdict

import trio

from lanes.agent.compaction import summarise
from lanes.models import Failure
from lanes.runtime import Runtime
from oplog import ops
from orchestrator.state import Lane, Round


class Compactor:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._turns = defaultdict[Round, trio.Lock](trio.Lock)

    async def compact(self, lane: Lane, model: str, overflowed_at: int | None) -> Failure | None:
        record = self._runtime.journal.record
        if not (lane.only_inherits and lane.host and lane.host.round):
            summary = await summarise(
                self._runtime, lane.id, lane.answered_part(), model, fits=not overflowed_at
            )
            if isinstance(summary, Failure):
                return summary
            record(summary.model_copy(update={"overflowed_at": overflowed_at}))
            return None
        host, round = lane.host, lane.host.round
        async with self._turns[round]:
            if round.summary is None:
                # The host's model has this history cached, and may well have the larger window.
                summary = await summarise(
                    self._runtime, host.id, round.history, host.model(self._runtime.settings), fits=True
                )
                if isinstance(summary, Failure):
                    return summary
                record(summary.model_copy(update={"of": "fork"}))
        record(ops.Compacted(lane=lane.id, of="inherited", overflowed_at=overflowed_at))
        return None
