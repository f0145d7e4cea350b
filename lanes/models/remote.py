"""The model that stands for every provider's: it encodes a request, and sends it until it is answered."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

import trio

from lanes.models.facts import facts_of
from lanes.models.faults import Cause, Fault, Unreachable
from lanes.models.interface import Failure, Model, Request, Response
from lanes.models.providers import Endpoint, find_endpoint
from lanes.models.retries import Patience
from lanes.models.transcript import Transcripts
from oplog import Settings, Usage, UserError

if TYPE_CHECKING:
    from lanes.models.transport import Transport

FAULT_CHARACTERS_MAX = 300

_DETAILS: dict[Cause, str] = {
    "unavailable": "{host} is unavailable ({fault}). Check {url} and the server, then try again.",
    "unauthorized": "{host} refused access ({fault}). Check {key}.",
    "quota": "The quota at {host} is used up ({fault}). Add credit or raise the limit, then continue.",
    "overflow": "The conversation does not fit {name} ({fault}). Divide the task, or use a larger window.",
    "rejected": "The request to {host} failed ({fault}). Check the model's name, {name}, and {url}.",
}


@asynccontextmanager
async def open_models(settings: Settings, patience: Patience | None = None) -> AsyncIterator[Model]:
    """One model that serves any `PROVIDER/NAME`. It costs nothing until its first request."""
    models = _RemoteModels(settings, patience or Patience())
    try:
        yield models
    finally:
        await models.aclose()


class _RemoteModels:
    def __init__(self, settings: Settings, patience: Patience) -> None:
        self._settings = settings
        self._patience = patience
        self._routes: dict[str, tuple[Endpoint, Transcripts]] = {}
        self._reached: set[str] = set()
        self._transport: Transport | None = None

    async def reply(self, request: Request) -> Response | Failure:
        try:
            endpoint, transcripts = self._route(request.model)
        except UserError as error:
            return Failure("rejected", f"{error.message} {error.hint}")
        dialect, messages = endpoint.provider.dialect, transcripts.of(request.history)
        body = dialect.body(endpoint.name, request.preamble, messages)
        attempts = count(1)
        while True:
            assembly = dialect.assembly(request, turn=len(messages), sent_bytes=len(body))
            try:
                response = await self._opened().exchange(request.lane, endpoint, body, assembly)
            except Fault as fault:
                wait_s = self._wait_s(endpoint, fault, next(attempts))
                if wait_s is None:
                    return _failure(endpoint, fault)
                if request.on_retry:
                    await request.on_retry(_one_line(endpoint, fault), wait_s, Usage())
                await trio.sleep(wait_s)
            else:
                self._reached.add(endpoint.host)
                usd = response.usage.usd or facts_of(request.model, self._settings).usd(response.usage)
                return Response(response.reply, response.usage.model_copy(update={"usd": usd}))

    async def release(self, lane: str) -> None:
        if self._transport:
            await self._transport.release(lane)

    async def aclose(self) -> None:
        if self._transport:
            await self._transport.aclose()

    def _route(self, model: str) -> tuple[Endpoint, Transcripts]:
        if model not in self._routes:
            endpoint = find_endpoint(model)
            encode = partial(endpoint.provider.dialect.encode, model=model)
            self._routes[model] = endpoint, Transcripts(encode)
        return self._routes[model]

    def _opened(self) -> "Transport":
        if self._transport is None:
            # httpx is slow to import, and a job of `run` lanes never needs it.
            from lanes.models.transport import Transport

            self._transport = Transport(self._patience)
        return self._transport

    def _wait_s(self, endpoint: Endpoint, fault: Fault, attempts: int) -> float | None:
        if not isinstance(fault, Unreachable):
            self._reached.add(endpoint.host)
        if endpoint.host not in self._reached and attempts >= self._patience.first_contact_attempts_max:
            return None
        return self._patience.wait_s(fault, attempts)


def _failure(endpoint: Endpoint, fault: Fault) -> Failure:
    detail = _DETAILS[fault.cause].format(
        fault=_one_line(endpoint, fault),
        host=endpoint.host,
        name=endpoint.name,
        url=endpoint.provider.url_variable,
        key=endpoint.provider.key_variable,
    )
    return Failure(fault.cause, detail)


def _one_line(endpoint: Endpoint, fault: Fault) -> str:
    # Secrets go first: half of a key would no longer be recognised.
    text = " ".join(endpoint.without_secrets(fault.text).split()).rstrip(".")
    shown = "".join(filter(str.isprintable, text[:FAULT_CHARACTERS_MAX]))
    return shown + "…" * (len(text) > FAULT_CHARACTERS_MAX)
