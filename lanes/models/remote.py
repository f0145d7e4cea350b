"""The model that stands for every provider's: it encodes a request, and sends it until it is answered."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import trio

from lanes.models.faults import Cause, Fault
from lanes.models.interface import Failure, Model, Request, Response
from lanes.models.providers import Endpoint
from lanes.models.retries import RetryPolicy
from lanes.models.route import Route
from lanes.models.traffic import Errand, Traffic
from oplog import Reply, Settings, Usage, UserError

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
async def open_models(settings: Settings, patience: RetryPolicy | None = None) -> AsyncIterator[Model]:
    """One model that serves any `PROVIDER/NAME`. It costs nothing until its first request."""
    patience = patience or RetryPolicy()
    if timeout_s := settings.request.timeout_s:
        patience = replace(patience, stall_s=timeout_s, attempt_s=max(patience.attempt_s, timeout_s))
    models = _RemoteModels(settings, patience)
    try:
        yield models
    finally:
        await models.aclose()


def body_of(request: Request, settings: Settings) -> bytes:
    """What would be sent, before any adapting to a server's refusals. Needs no key."""
    return Route(request.model, settings, RetryPolicy(), needs_key=False).letter(request).body


class _RemoteModels:
    def __init__(self, settings: Settings, patience: RetryPolicy) -> None:
        self._settings = settings
        self._patience = patience
        self._routes: dict[str, Route] = {}
        self._latest: dict[str, tuple[Route, Request]] = {}
        self._traffic: dict[tuple[str, str], Traffic] = {}
        self._transport: Transport | None = None

    async def reply(self, request: Request) -> Response | Failure:
        try:
            route = self._route(request.model)
        except UserError as error:
            return Failure("rejected", f"{error.message} {error.hint}")
        self._latest[request.lane] = route, request
        traffic = self._traffic_to(route.endpoint)
        errand = traffic.errand()
        while True:
            outcome, usage = await self._attempt(request, route, traffic, errand)
            if not isinstance(outcome, Fault):
                return Response(outcome, usage, request.output_max)
            if errand.wait_s is None:
                return _failure(route.endpoint, outcome, usage)
            if request.on_retry is not None:
                await request.on_retry(_one_line(route.endpoint, outcome), errand.wait_s, usage)
            await trio.sleep(errand.wait_s)

    async def release(self, lane: str) -> None:
        if latest := self._latest.pop(lane, None):
            latest[0].forget(latest[1])
        if self._transport:
            await self._transport.release(lane)

    async def aclose(self) -> None:
        if self._transport:
            await self._transport.aclose()

    async def _attempt(
        self, request: Request, route: Route, traffic: Traffic, errand: Errand
    ) -> tuple[Reply | Fault, Usage]:
        letter = None
        try:
            # In this order, so that a lane that waits for its sibling takes up no room at the server.
            async with route.warming.attempt(request) as progress, traffic.attempt(errand):
                letter = route.letter(request)
                progress.sent()
                reply = await self._opened().exchange(
                    request.lane,
                    route.endpoint,
                    letter,
                    on_accepted=traffic.accepted,
                    on_begun=progress.begun,
                )
                route.check_fit(request, letter.assembly)
        except Fault as fault:
            if letter is None:
                return fault, Usage()
            if fault.cause == "rejected" and route.adapt(request, letter, fault.text):
                errand.wait_s = 0
            return fault, route.usage(request, letter.assembly, whole=False)
        return reply, route.usage(request, letter.assembly, whole=True)

    def _route(self, model: str) -> Route:
        if model not in self._routes:
            self._routes[model] = Route(model, self._settings, self._patience)
        return self._routes[model]

    def _traffic_to(self, endpoint: Endpoint) -> Traffic:
        """Limits belong to an account, whichever model or protocol it is used for."""
        account = endpoint.host, endpoint.key
        if account not in self._traffic:
            self._traffic[account] = Traffic(self._patience, has_key=bool(endpoint.key))
        return self._traffic[account]

    def _opened(self) -> "Transport":
        if self._transport is None:
            # httpx is slow to import, and a job of `run` lanes never needs it.
            from lanes.models.transport import Transport

            self._transport = Transport(self._patience)
        return self._transport


def _failure(endpoint: Endpoint, fault: Fault, usage: Usage) -> Failure:
    detail = _DETAILS[fault.cause].format(
        fault=_one_line(endpoint, fault),
        host=endpoint.host,
        name=endpoint.name,
        url=endpoint.url_setting,
        key=endpoint.key_setting,
    )
    return Failure(fault.cause, detail, usage)


def _one_line(endpoint: Endpoint, fault: Fault) -> str:
    # Secrets go first: half of a key would no longer be recognised.
    text = " ".join(endpoint.without_secrets(fault.text).split()).rstrip(".")
    shown = "".join(filter(str.isprintable, text[:FAULT_CHARACTERS_MAX]))
    return shown + "…" * (len(text) > FAULT_CHARACTERS_MAX)
