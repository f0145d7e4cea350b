"""The way to one model: what is sent to it, and what its answers come to."""

from dataclasses import dataclass

import orjson

from lanes.models.assembly import Assembly, Json
from lanes.models.caching import caching_of
from lanes.models.dialect import Encoded, Parameters
from lanes.models.facts import facts_of
from lanes.models.faults import Fault
from lanes.models.interface import Request
from lanes.models.providers import find_endpoint
from lanes.models.quirks import Quirks, refuses_reasoning
from lanes.models.retries import RetryPolicy
from lanes.models.tokens import tokens_in, tokens_of_text
from lanes.models.transcript import Transcripts
from lanes.models.warming import Warming
from oplog import Settings, Usage, storable

TRUNCATED_TOKENS_MIN = 2000
"""No server's window is smaller, so a shorter prompt was not cut."""
TRUNCATED_SHARE_MAX = 0.4
"""No tokenizer makes so little of the estimate."""


@dataclass(frozen=True, slots=True)
class Letter:
    """One attempt's request, and the assembly that is to read its answer."""

    fields: Json
    body: bytes
    assembly: Assembly


class Route:
    def __init__(
        self, model: str, settings: Settings, patience: RetryPolicy, *, needs_key: bool = True
    ) -> None:
        """Raises `UserError`."""
        self.endpoint = find_endpoint(model, settings, needs_key=needs_key)
        self._tuning = settings.request
        self._facts = facts_of(model, settings)
        self._caching = caching_of(self.endpoint.provider, self.endpoint.name)
        self._transcripts = Transcripts(self.endpoint.dialect, model)
        self._quirks = Quirks()
        self.warming = Warming(self._caching, patience.head_start_s)

    def letter(self, request: Request) -> Letter:
        dialect, output_max = self.endpoint.dialect, self._output_max(request)
        parameters = Parameters(
            name=self.endpoint.name,
            tools=request.preamble.tools,
            effort=self._tuning.effort,
            temperature=self._tuning.temperature,
            output_max=output_max,
            cache_key=self._caching.key_for(request),
        )
        fields = {name: value for name, value in dialect.fields(parameters).items() if value is not None}
        fields = self._quirks.adapt(self.endpoint.provider.body | fields)
        body = b"%b,%b}" % (orjson.dumps(fields)[:-1], self._conversation(request))
        turn = self._transcripts.length_of(request.history)
        return Letter(fields, body, dialect.assembly(request, turn=turn, output_max=output_max))

    def forget(self, request: Request) -> None:
        self._transcripts.forget(request.history, request.shared)

    def adapt(self, request: Request, refused: Letter, refusal: str) -> bool:
        """Whether the request would now be another. A sibling may have learnt the lesson first."""
        if refuses_reasoning(refusal):
            self._transcripts.drop_reasoning(request.history)
        else:
            self._quirks.learn(refusal, refused.fields)
        return self.letter(request).body != refused.body

    def check_fit(self, request: Request, assembly: Assembly) -> None:
        """Raises `Fault` if the server answered without reading all of the prompt."""
        read, window = assembly.tally.input, self._facts.window
        if window and read > window:
            raise Fault("overflow", f"the prompt has {read} tokens and the window {window}")
        if self.endpoint.provider.truncates:
            sent = tokens_in(request.preamble, request.history)
            if TRUNCATED_TOKENS_MIN <= read < sent * TRUNCATED_SHARE_MAX:
                raise Fault("overflow", f"the server read only {read} of about {sent} tokens")

    def usage(self, request: Request, assembly: Assembly, *, whole: bool) -> Usage:
        """What the server reported, with estimates for the rest."""
        tally = assembly.tally
        if not (assembly.begun or tally.input):
            return Usage()
        # The count in a stream that broke off is from its beginning.
        final = whole and tally.output
        usage = Usage(
            input=tally.input or tokens_in(request.preamble, request.history),
            cached=tally.cached,
            output=final or max(tally.output, tokens_of_text("".join(assembly.received))),
        )
        usd = self._facts.usd(usage, written=tally.written) if tally.usd is None else tally.usd
        return usage.model_copy(update={"usd": usd})

    def _output_max(self, request: Request) -> int | None:
        limits = [limit for limit in (request.output_max, self._tuning.output_max) if limit is not None]
        if not (limits or self.endpoint.dialect.needs_output_max):
            return None
        limit = max(1, min(limits, default=self._facts.output_max))
        return min(limit, self._quirks.output_max or limit)

    def _conversation(self, request: Request) -> bytes:
        dialect, caching = self.endpoint.dialect, self._caching
        system, messages = storable(request.preamble.system), self._transcripts.of(request.history)
        if not self._quirks.takes_marks:
            return dialect.conversation(system, b"", messages)
        shared = self._transcripts.length_of(request.shared) if request.shared else 0
        for place in caching.places(messages, shared):
            messages[place] = Encoded(False, dialect.marked(messages[place].data, caching.mark))
        return dialect.conversation(system, caching.system_mark, messages)
