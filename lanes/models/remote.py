"""This `Model` serves every provider. It encodes a request, sends it, and retries when that can help."""

from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import trio

from lanes.models.adapter import ModelAdapter
from lanes.models.errors import Cause, ProviderError
from lanes.models.interface import Failure, Model, Request, Response
from lanes.models.providers import Endpoint, find_endpoint
from lanes.models.retries import RetryPolicy
from lanes.models.scheduler import RequestScheduler, RetryState
from oplog import Reply, Settings, Usage, UserError

if TYPE_CHECKING:
    from lanes.models.transport import Transport

ERROR_CHARACTERS_MAX = 300

_FAILURE_MESSAGES: dict[Cause, str] = {
    "unavailable": "{host} is unavailable ({error}). Check {url} and the server, then try again.",
    "unauthorized": "{host} refused access ({error}). Check {key}.",
    "quota": "The quota at {host} is used up ({error}). Add credit or raise the limit, then continue.",
    "overflow": "The conversation does not fit {name} ({error}). Divide the task, or use a larger window.",
    "rejected": "The request to {host} failed ({error}). Check the model's name, {name}, and {url}.",
    "unusable": "The reply from {host} was dropped ({error}). Check the server, or use another model than {name}.",
}


@asynccontextmanager
async def open_models(
    settings: Settings, policy: RetryPolicy | None = None, *, keys: Mapping[str, str] = {}
) -> AsyncIterator[Model]:
    """Yield a `Model` for any `PROVIDER/NAME`. It starts lazily, and looks for a key in `keys` before `os.environ`."""
    policy = policy or RetryPolicy()
    if timeout_s := settings.request.timeout_s:
        policy = replace(policy, stall_s=timeout_s, attempt_s=max(policy.attempt_s, timeout_s))
    async with aclosing(_RemoteModels(settings, policy, keys)) as models:
        yield models


def body_of(request: Request, settings: Settings) -> bytes:
    """Return the body that would be sent, without any workarounds for a server's rejections. No key is needed."""
    endpoint = find_endpoint(request.model, settings, needs_key=False)
    return ModelAdapter(request.model, endpoint, settings).prepare(request).body


class _RemoteModels:
    def __init__(self, settings: Settings, policy: RetryPolicy, keys: Mapping[str, str]) -> None:
        self._settings = settings
        self._policy = policy
        self._keys = keys
        self._adapters: dict[str, ModelAdapter] = {}
        self._last_requests: dict[str, Request] = {}
        self._schedulers: dict[tuple[str, str], RequestScheduler] = {}
        self._transport: Transport | None = None

    async def reply(self, request: Request) -> Response | Failure:
        if request.model not in self._adapters:
            try:
                endpoint = find_endpoint(request.model, self._settings, keys=self._keys)
            except UserError as error:
                return Failure("rejected", f"{error.message} {error.hint}")
            self._adapters[request.model] = ModelAdapter(request.model, endpoint, self._settings)
        adapter = self._adapters[request.model]
        self._last_requests[request.lane] = request
        scheduler = self._scheduler_for(adapter.endpoint)
        state = scheduler.new_request()
        while True:
            outcome, usage = await self._attempt(request, adapter, scheduler, state)
            if not isinstance(outcome, ProviderError):
                return Response(outcome, usage, request.output_max)
            if state.wait_s is None:
                return _failure(adapter.endpoint, outcome, usage)
            if request.on_retry is not None:
                await request.on_retry(_one_line(adapter.endpoint, outcome), state.wait_s, usage)
            await trio.sleep(state.wait_s)

    async def release(self, lane: str) -> None:
        if request := self._last_requests.pop(lane, None):
            self._adapters[request.model].forget(request)
        if self._transport:
            await self._transport.release(lane)

    async def aclose(self) -> None:
        if self._transport:
            await self._transport.aclose()

    async def _attempt(
        self, request: Request, adapter: ModelAdapter, scheduler: RequestScheduler, state: RetryState
    ) -> tuple[Reply | ProviderError, Usage]:
        prepared = None
        warming = adapter.cache_warmer.attempt(request, self._policy.warming_wait_s)
        try:
            # Warming comes first, so that a lane that waits for its sibling does not hold one of the scheduler's slots.
            async with warming as progress, scheduler.attempt(state):
                prepared = adapter.prepare(request)
                progress.mark_sent()
                reply = await self._get_transport().send(
                    request.lane, adapter.endpoint, prepared, scheduler.record_accepted, progress.mark_started
                )
                adapter.check_overflow(request, prepared.parser)
        except ProviderError as error:
            if prepared is None:
                return error, Usage()
            if error.cause == "rejected" and adapter.work_around(request, prepared, error.text):
                state.wait_s = 0
            return error, adapter.usage(request, prepared.parser, complete=False)
        return reply, adapter.usage(request, prepared.parser, complete=True)

    def _scheduler_for(self, endpoint: Endpoint) -> RequestScheduler:
        """Rate limits apply to an account, so all models and protocols with one host and key share a scheduler."""
        account = endpoint.host, endpoint.key
        if account not in self._schedulers:
            self._schedulers[account] = RequestScheduler(self._policy, has_key=bool(endpoint.key))
        return self._schedulers[account]

    def _get_transport(self) -> "Transport":
        if self._transport is None:
            # Importing httpx takes about 100 ms, which a job that only runs commands never has to spend.
            from lanes.models.transport import Transport

            self._transport = Transport(self._policy)
        return self._transport


def _failure(endpoint: Endpoint, error: ProviderError, usage: Usage) -> Failure:
    detail = _FAILURE_MESSAGES[error.cause].format(
        error=_one_line(endpoint, error),
        host=endpoint.host,
        name=endpoint.model_name,
        url=endpoint.url_setting,
        key=endpoint.key_setting,
    )
    return Failure(error.cause, detail, usage)


def _one_line(endpoint: Endpoint, error: ProviderError) -> str:
    # Secrets are removed before the text is shortened, because half of a key would not be recognised.
    text = " ".join(endpoint.without_secrets(error.text).split()).rstrip(".")
    shown = "".join(filter(str.isprintable, text[:ERROR_CHARACTERS_MAX]))
    return f"{shown}…" if len(text) > ERROR_CHARACTERS_MAX else shown
