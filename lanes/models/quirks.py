"""What a server has refused, and what is sent to it instead."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from lanes.models.assembly import Json

THINKING_TOKENS_MIN = 1024
_THINKING_TOKENS = {"minimal": 1024, "low": 2048, "medium": 8192}
_THINKING_TOKENS_HIGH = 16_384

_OUTPUT_CEILING = re.compile(r"max_\w*tokens.*?(?:> |at most |\[1, |less than or equal to )`?([1-9]\d*)")
_STALE_REASONING = re.compile(
    r"bound to a different conversation|invalid .?signature|encrypted content .*could not be"
    r"|items are not persisted|provided without its required",
    re.IGNORECASE,
)


def refuses_reasoning(refusal: str) -> bool:
    """Whether it is past reasoning that the server will not take back, rather than a parameter."""
    return bool(_STALE_REASONING.search(refusal))


def _without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def _with_thinking_budget(fields: Json) -> Json:
    """Older Claude models take a number of tokens in place of an effort. Half is left for the answer."""
    effort = fields.get("output_config", {}).get("effort")
    budget = min(_THINKING_TOKENS.get(effort, _THINKING_TOKENS_HIGH), fields["max_tokens"] // 2)
    thinking = (
        {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= THINKING_TOKENS_MIN else {}
    )
    return _without(fields, "thinking", "output_config") | thinking


@dataclass(frozen=True, slots=True)
class _Remedy:
    field: str
    """It applies only to a request that has this."""
    complaint: str
    change: Callable[[Json], Json]


def _drop(field: str, complaint: str = "") -> _Remedy:
    return _Remedy(field, complaint or field, lambda fields: _without(fields, field))


def _rename(old: str, new: str) -> _Remedy:
    return _Remedy(old, "max_completion_tokens", lambda fields: _without(fields, old) | {new: fields[old]})


# A refusal may name several fields. The first that matches is the one to blame.
_REMEDIES = (
    _drop("temperature"),
    _rename("max_tokens", "max_completion_tokens"),
    _rename("max_completion_tokens", "max_tokens"),
    _Remedy("tools", r"tools.*reasoning_effort", lambda fields: fields | {"reasoning_effort": "none"}),
    _drop("reasoning_effort", r"reasoning.?effort|support thinking"),
    _drop("include", r"encrypted.content|['\"`]include['\"`]"),
    _drop("reasoning", r"reasoning\.effort|['\"`]reasoning['\"`]"),
    _Remedy("output_config", r"adaptive|output_config|effort", _with_thinking_budget),
    _drop("thinking"),
    _drop("stream_options", r"stream_options|include_usage"),
    _drop("prompt_cache_key"),
    _drop("store", r"['\"`]store['\"`]"),
)


class Quirks:
    """Lessons are only ever added, so the rounds of refusal and adaptation end."""

    def __init__(self) -> None:
        self._remedies: list[_Remedy] = []
        self.takes_marks = True
        self.output_max: int | None = None

    def adapt(self, fields: Json) -> Json:
        for remedy in self._remedies:
            if remedy.field in fields:
                fields = remedy.change(fields)
        return fields

    def learn(self, refusal: str, sent: Json) -> None:
        if re.search("cache_control|prompt_cache_breakpoint", refusal):
            self.takes_marks = False
        elif ceiling := _OUTPUT_CEILING.search(refusal):
            self.output_max = min(int(ceiling[1]), self.output_max or int(ceiling[1]))
        else:
            blamed = (
                one for one in _REMEDIES if one.field in sent and re.search(one.complaint, refusal, re.I)
            )
            if (remedy := next(blamed, None)) and remedy not in self._remedies:
                self._remedies.append(remedy)
