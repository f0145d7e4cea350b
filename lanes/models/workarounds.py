"""When a server rejects a request parameter, these workarounds rename, lower or drop it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from lanes.models.stream_parser import Json

THINKING_TOKENS_MIN = 1024
_THINKING_TOKENS = {"minimal": 1024, "low": 2048, "medium": 8192}
_THINKING_TOKENS_HIGH = 16_384

_OUTPUT_CEILING = re.compile(r"max_\w*tokens.*?(?:> |at most |\[1, |less than or equal to )`?([1-9]\d*)")
STALE_REASONING = re.compile(
    r"bound to a different conversation|invalid .?signature|encrypted content .*could not be"
    r"|items are not persisted|provided without its required",
    re.IGNORECASE,
)
"""An error message that matches is about reasoning in the history, rather than about a parameter."""


def _without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def _with_thinking_budget(fields: Json) -> Json:
    """Older Claude models take a number of tokens instead of an effort. Half the output is left for the answer."""
    effort = fields.get("output_config", {}).get("effort")
    budget = min(_THINKING_TOKENS.get(effort, _THINKING_TOKENS_HIGH), fields["max_tokens"] // 2)
    fields = _without(fields, "thinking", "output_config")
    if budget >= THINKING_TOKENS_MIN:
        fields["thinking"] = {"type": "enabled", "budget_tokens": budget}
    return fields


@dataclass(frozen=True, slots=True)
class _Workaround:
    field: str
    """The workaround applies only to a request that has this field."""
    pattern: str
    change: Callable[[Json], Json]


def _drop(field: str, pattern: str = "") -> _Workaround:
    return _Workaround(field, pattern or field, lambda fields: _without(fields, field))


def _rename_output_limit(old: str, new: str) -> _Workaround:
    return _Workaround(old, "max_completion_tokens", lambda sent: _without(sent, old) | {new: sent[old]})


# An error message may name several fields, so order matters: the first workaround that matches is used.
_WORKAROUNDS = (
    _drop("temperature"),
    _rename_output_limit("max_tokens", "max_completion_tokens"),
    _rename_output_limit("max_completion_tokens", "max_tokens"),
    _Workaround("tools", r"tools.*reasoning_effort", lambda fields: fields | {"reasoning_effort": "none"}),
    _drop("reasoning_effort", r"reasoning.?effort|support thinking"),
    _drop("include", r"encrypted.content|['\"`]include['\"`]"),
    _drop("reasoning", r"reasoning\.effort|['\"`]reasoning['\"`]"),
    _Workaround("output_config", r"adaptive|output_config|effort", _with_thinking_budget),
    _drop("thinking"),
    _drop("stream_options", r"stream_options|include_usage"),
    _drop("prompt_cache_key"),
    _drop("store", r"['\"`]store['\"`]"),
)


class Workarounds:
    """Workarounds are added and never removed, so the cycle of rejection and retry always ends."""

    def __init__(self) -> None:
        self._active: list[_Workaround] = []
        self.accepts_cache_marks = True
        self.output_max: int | None = None

    def apply(self, fields: Json) -> Json:
        for workaround in self._active:
            if workaround.field in fields:
                fields = workaround.change(fields)
        return fields

    def learn(self, message: str, sent: Json) -> None:
        if re.search("cache_control|prompt_cache_breakpoint", message):
            self.accepts_cache_marks = False
        elif ceiling := _OUTPUT_CEILING.search(message):
            self.output_max = min(int(ceiling[1]), self.output_max or int(ceiling[1]))
        else:
            applicable = (one for one in _WORKAROUNDS if one.field in sent)
            match = next((one for one in applicable if re.search(one.pattern, message, re.I)), None)
            if match and match not in self._active:
                self._active.append(match)
