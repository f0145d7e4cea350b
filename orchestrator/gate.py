"""The one way to the models, where a fault that is no lane's own pauses the whole job."""

import trio

from lanes.models import Failure, Model, Request, Response


class Gate:
    def __init__(self, models: Model) -> None:
        self._models = models
        self._in_flight = 0
        self.closed_by: Failure | None = None
        self.quiet = trio.Event()
        """Set once it is closed and the replies that were already paid for have come in."""

    async def reply(self, request: Request) -> Response | Failure:
        if self.closed_by is None:
            self._in_flight += 1
            try:
                response = await self._models.reply(request)
            finally:
                self._in_flight -= 1
                if self.closed_by and not self._in_flight:
                    self.quiet.set()
            if not (isinstance(response, Failure) and response.cause in ("unauthorized", "quota")):
                return response
            self.closed_by = self.closed_by or response
        if not self._in_flight:
            self.quiet.set()
        return await trio.sleep_forever()

    async def release(self, lane: str) -> None:
        await self._models.release(lane)
