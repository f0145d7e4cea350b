"""Choosing which history to summarise: a lane's own, or the one that all of a round's lanes inherit."""

from collections import defaultdict

import trio

from lanes.agent.client import ModelClient
from lanes.agent.compaction import summarise
from lanes.models import Failure
from oplog import Settings, ops
from orchestrator.session import Lane, Round


class Compactor:
    def __init__(self, client: ModelClient, settings: Settings) -> None:
        self._client = client
        self._settings = settings
        self._locks = defaultdict[Round, trio.Lock](trio.Lock)

    async def compact(self, lane: Lane, model: str, overflowed_at: int | None) -> Failure | None:
        client, parent = self._client, lane.parent
        if not (lane.dialogue.only_inherits and parent and parent.round):
            summary = await summarise(
                client, lane.id, lane.dialogue.answered_part(), model, fits=not overflowed_at
            )
            if isinstance(summary, Failure):
                return summary
            client.journal.append(summary.model_copy(update={"overflowed_at": overflowed_at}))
            return None
        async with self._locks[parent.round]:
            if parent.round.summary is None:
                # The parent's model has this history cached, and may well have the larger window.
                summary = await summarise(
                    client, parent.id, parent.round.history, parent.model(self._settings), fits=True
                )
                if isinstance(summary, Failure):
                    return summary
                client.journal.append(summary.model_copy(update={"of": "fork"}))
        client.journal.append(ops.Compacted(lane=lane.id, of="inherited", overflowed_at=overflowed_at))
        return None
