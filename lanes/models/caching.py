"""Cache marks and cache keys let lanes share a prefix in a provider's prompt cache."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from zlib import crc32

from lanes.models.interface import Request
from lanes.models.presets import OPENAI_MODEL, Provider
from lanes.models.protocol import EncodedMessage
from oplog import CacheKind

LANES_PER_KEY = 15
"""OpenAI's cache starts to miss above about this many requests a minute with the same prefix and key."""
KEYS_MAX = 8
"""The number of keys is capped because the prefix is billed in full once for each key."""

_CACHE_CONTROL = b'"cache_control":{"type":"ephemeral"}'
_BREAKPOINT = b'"prompt_cache_breakpoint":{"mode":"explicit"}'
_TAKES_BREAKPOINTS = re.compile(r"gpt-(5\.([6-9]|\d\d)|[6-9])")
_TOKENS_MIN_DEFAULT = 1024
_TOKENS_MIN = {
    r"opus-5|fable-5": 512,
    r"opus-4[-.]7|claude-3.*haiku": 2048,
    r"opus-4[-.][56]|haiku-4[-.]5|gemini": 4096,
}


@dataclass(frozen=True, slots=True)
class CachePolicy:
    kind: CacheKind
    prefix_tokens_min: int
    mark: bytes
    """This JSON field marks the end of a prefix to cache. It is empty if the model accepts no marks."""

    def key_for(self, request: Request) -> str | None:
        """Return the lane's cache key, which never changes. Some lanes get the parent's key, which is cached already."""
        if self.kind != "keys" or not request.cache_key:
            return None
        keys = min(ceil(max(1, request.siblings) / LANES_PER_KEY), KEYS_MAX)
        bucket = crc32(request.lane.encode()) % keys
        return f"{request.cache_key}-{bucket}" if bucket else request.cache_key

    @property
    def system_mark(self) -> bytes:
        """The system prompt is marked for the sake of lanes that share no messages."""
        return self.mark if self.kind == "marks" else b""

    def indexes_to_mark(self, messages: Sequence[EncodedMessage], shared: int) -> set[int]:
        """Siblings share the first `shared` messages. A request has at most four marks, counting the system prompt's."""
        if not self.mark:
            return set()
        ends = [shared]
        if self.kind == "marks":
            # The server looks back only 20 blocks from a mark, and a turn can have more, so mark the last turn too.
            ends += [len(messages), _last_before(len(messages), messages, is_reply=True)]
        # A reply is never marked: it may end in a reasoning block, which cannot carry a mark.
        return {_last_before(end, messages, is_reply=False) for end in ends} - {-1}


def cache_policy_for(provider: Provider, name: str) -> CachePolicy:
    kind = provider.cache or _default_kind(provider, name)
    minimums = (tokens for pattern, tokens in _TOKENS_MIN.items() if re.search(pattern, name))
    tokens_min = next(minimums, _TOKENS_MIN_DEFAULT)
    if kind == "keys" and _TAKES_BREAKPOINTS.search(name):
        return CachePolicy(kind, tokens_min, _BREAKPOINT)
    return CachePolicy(kind, tokens_min, _CACHE_CONTROL if kind == "marks" else b"")


def _default_kind(provider: Provider, name: str) -> CacheKind:
    if provider.protocol == "messages":
        return "marks"
    if provider.protocol == "responses" or OPENAI_MODEL.search(name):
        return "keys"
    if "claude-" in name:
        return "marks"
    return "automatic" if re.match(r"deepseek/|google/gemini", name) else "none"


def _last_before(end: int, messages: Sequence[EncodedMessage], *, is_reply: bool) -> int:
    indexes = reversed(range(min(end, len(messages))))
    return next((index for index in indexes if messages[index].is_reply == is_reply), -1)
