"""Sending a lane's history to a model."""

from collections.abc import Callable
from dataclasses import dataclass

from lanes.models import Failure, Model, Request, Response, tokens_in
from oplog import History, Preamble
from oplog.writer import Journal


@dataclass(frozen=True)
class ModelClient:
    journal: Journal
    models: Model
    """This must make the journal durable before a request leaves the process."""
    preamble: Preamble

    async def ask(
        self, lane: str, model: str, history: History, on_text: Callable[[str], None] | None = None
    ) -> Response | Failure:
        return await self.models.reply(Request(lane, model, self.preamble, history, on_text))

    def count_tokens(self, history: History) -> int:
        return tokens_in(self.preamble, history)
