"""What a provider's prompt cache needs in a request if lanes are to share a prefix."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from zlib import crc32

from lanes.models.dialect import Encoded
from lanes.models.interface import Request
from lanes.models.presets import OPENAI_MODEL, Provider
from oplog.providers import CacheKind

LANES_A_KEY = 15
"""OpenAI begins to miss at about this many requests a minute for one prefix and key."""
KEYS_MAX = 8
"""Each key pays for the prefix once."""

_CACHE_CONTROL = b'"cache_control":{"type":"ephemeral"}'
_BREAKPOINT = b'"prompt_cache_breakpoint":{"mode":"explicit"}'
_TAKES_BREAKPOINTS = re.compile(r"gpt-(5\.([6-9]|\d\d)|[6-9])")
_TOKENS_MIN_USUAL = 1024
_TOKENS_MIN = {
    r"opus-5|fable-5": 512,
    r"opus-4[-.]7|claude-3.*haiku": 2048,
    r"opus-4[-.][56]|haiku-4[-.]5|gemini": 4096,
}


@dataclass(frozen=True, slots=True)
class Caching:
    kind: CacheKind
    tokens_min: int
    """A shorter prefix is not cached."""
    mark: bytes
    """The JSON member that ends a prefix, if the model takes one."""

    def key_for(self, request: Request) -> str | None:
        """A lane always has the same key, and some lanes have the parent's, whose prefix is warm."""
        if self.kind != "keys" or not request.cache_key:
            return None
        keys = min(ceil(max(1, request.siblings) / LANES_A_KEY), KEYS_MAX)
        share = crc32(request.lane.encode()) % keys
        return f"{request.cache_key}-{share}" if share else request.cache_key

    @property
    def system_mark(self) -> bytes:
        """For lanes that share nothing else."""
        return self.mark if self.kind == "marks" else b""

    def places(self, messages: Sequence[Encoded], shared: int) -> set[int]:
        """The messages to mark, if the first `shared` are common to siblings. With the system's, four at most."""
        if not self.mark:
            return set()
        ends = [shared]
        if self.kind == "marks":
            # A mark finds an entry only within 20 blocks, and one turn's calls and results can be more.
            ends += [len(messages), _last_before(len(messages), messages, is_reply=True)]
        # A reply is never marked: it may end in reasoning, which cannot be.
        return {_last_before(end, messages, is_reply=False) for end in ends} - {-1}


def caching_of(provider: Provider, name: str) -> Caching:
    kind = provider.cache or _usual_kind(provider, name)
    tokens_min = next(
        (least for names, least in _TOKENS_MIN.items() if re.search(names, name)), _TOKENS_MIN_USUAL
    )
    if kind == "keys" and _TAKES_BREAKPOINTS.search(name):
        return Caching(kind, tokens_min, _BREAKPOINT)
    return Caching(kind, tokens_min, _CACHE_CONTROL if kind == "marks" else b"")


def _usual_kind(provider: Provider, name: str) -> CacheKind:
    if provider.protocol == "messages":
        return "marks"
    if provider.protocol == "responses" or OPENAI_MODEL.search(name):
        return "keys"
    if "claude-" in name:
        return "marks"
    return "automatic" if re.match(r"deepseek/|google/gemini", name) else "none"


def _last_before(end: int, messages: Sequence[Encoded], *, is_reply: bool) -> int:
    places = reversed(range(min(end, len(messages))))
    return next((place for place in places if messages[place].is_reply == is_reply), -1)
