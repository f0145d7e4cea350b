"""An adapter builds the request bodies for one model, and works out the usage and cost of its replies."""

from dataclasses import dataclass
from math import ceil

import orjson

from lanes.models.cache_warming import CacheWarmer
from lanes.models.caching import cache_policy_for
from lanes.models.errors import ProviderError
from lanes.models.facts import facts_of
from lanes.models.history_encoder import HistoryEncoder
from lanes.models.interface import Request
from lanes.models.protocol import BodyOptions, EncodedMessage
from lanes.models.providers import Endpoint
from lanes.models.stream_parser import Json, StreamParser
from lanes.models.tokens import BYTES_PER_TOKEN, tokens_in
from lanes.models.workarounds import STALE_REASONING, Workarounds
from oplog import Settings, Usage, storable

TRUNCATED_TOKENS_MIN = 2000
"""No server has a smaller context window, so a prompt that was read as fewer tokens was not truncated."""
TRUNCATED_SHARE_MAX = 0.4
"""No tokenizer counts less than this share of our estimate, so a lower count means a truncated prompt."""


@dataclass(frozen=True, slots=True)
class PreparedRequest:
    """Each attempt gets its own request body, and a new parser for the reply."""

    fields: Json
    body: bytes
    parser: StreamParser


class ModelAdapter:
    def __init__(self, model: str, endpoint: Endpoint, settings: Settings) -> None:
        self.endpoint = endpoint
        self._request_settings = settings.request
        self._facts = facts_of(model, settings)
        self._caching = cache_policy_for(endpoint.provider, endpoint.model_name)
        self._encoder = HistoryEncoder(endpoint.api, model)
        self._workarounds = Workarounds()
        self.cache_warmer = CacheWarmer(self._caching)

    def prepare(self, request: Request) -> PreparedRequest:
        api, output_max = self.endpoint.api, self._output_max(request)
        options = BodyOptions(
            name=self.endpoint.model_name,
            tools=request.preamble.tools,
            effort=self._request_settings.effort,
            temperature=self._request_settings.temperature,
            output_max=output_max,
            cache_key=self._caching.key_for(request),
        )
        fields = {name: value for name, value in api.fields(options).items() if value is not None}
        fields = self._workarounds.apply(self.endpoint.provider.body | fields)
        body = b"%b,%b}" % (orjson.dumps(fields)[:-1], self._conversation(request))
        id_seed = self._encoder.length_of(request.history)
        return PreparedRequest(fields, body, api.parser(request, id_seed=id_seed, output_max=output_max))

    def forget(self, request: Request) -> None:
        self._encoder.forget(request.history, request.shared)

    def work_around(self, request: Request, rejected: PreparedRequest, message: str) -> bool:
        """Add a workaround, unless a sibling already did. Return whether the request body is now different."""
        if STALE_REASONING.search(message):
            self._encoder.drop_reasoning(request.history)
        else:
            self._workarounds.learn(message, rejected.fields)
        return self.prepare(request).body != rejected.body

    def check_overflow(self, request: Request, parser: StreamParser) -> None:
        """Raise `ProviderError` if the server answered without reading all of the prompt."""
        read, window = parser.usage.input, self._facts.window
        if window and read > window:
            raise ProviderError("overflow", f"the prompt has {read} tokens and the window {window}")
        if self.endpoint.provider.truncates:
            sent = tokens_in(request.preamble, request.history)
            if TRUNCATED_TOKENS_MIN <= read < sent * TRUNCATED_SHARE_MAX:
                raise ProviderError("overflow", f"the server read only {read} of about {sent} tokens")

    def usage(self, request: Request, parser: StreamParser, *, complete: bool) -> Usage:
        """Return the usage that the server reported, with estimates for whatever it left out."""
        reported = parser.usage
        if not (parser.started or reported.input or parser.output_bytes):
            return Usage()
        # If the stream was cut off, the reported output count dates from its start and is too low.
        final_output = complete and reported.output
        estimate = int(min(ceil(parser.output_bytes / BYTES_PER_TOKEN), request.output_affordable))
        usage = Usage(
            input=reported.input or tokens_in(request.preamble, request.history),
            cached=reported.cached,
            output=final_output or max(reported.output, estimate),
        )
        usd = self._facts.usd(usage, written=reported.cache_written) if reported.usd is None else reported.usd
        return usage.model_copy(update={"usd": usd})

    def _output_max(self, request: Request) -> int | None:
        configured = self._request_settings.output_max
        limits = [limit for limit in (request.output_max, configured) if limit is not None]
        if not (limits or self.endpoint.api.needs_output_max):
            return None
        limit = max(1, min(limits, default=self._facts.output_max))
        return min(limit, self._workarounds.output_max or limit)

    def _conversation(self, request: Request) -> bytes:
        api, caching = self.endpoint.api, self._caching
        system, messages = storable(request.preamble.system), self._encoder.encode(request.history)
        if not self._workarounds.accepts_cache_marks:
            return api.conversation(system, b"", messages)
        shared = self._encoder.length_of(request.shared) if request.shared else 0
        for index in caching.indexes_to_mark(messages, shared):
            messages[index] = EncodedMessage(False, api.add_cache_mark(messages[index].data, caching.mark))
        return api.conversation(system, caching.system_mark, messages)
