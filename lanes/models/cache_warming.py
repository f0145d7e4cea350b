"""Siblings that start together would each pay in full for an uncached prefix, so one request is sent first."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from math import inf
from weakref import WeakKeyDictionary

import trio

from lanes.models.caching import CachePolicy
from lanes.models.interface import Request
from lanes.models.tokens import tokens_in
from oplog import History

LIFETIME_S = 270
"""A cache entry lasts five minutes from the start of the last request that used it. This leaves a margin."""
LOOKBACK_MESSAGES = 20
ESTIMATE_DISCOUNT = 0.85
"""Our token estimates run high. A real tokenizer is likely to count at least this share of an estimate."""


@dataclass(slots=True)
class CachedPrefix:
    """This is our best guess at the state of one entry in the provider's cache."""

    warm_until: float = -inf
    leader: "RequestProgress | None" = None


class RequestProgress:
    """A request reports its progress here, for any siblings that wait for it to warm the cache."""

    def __init__(self, prefixes: list[CachedPrefix]) -> None:
        self._prefixes = prefixes
        self._sent_at = inf
        self._sent = trio.Event()
        self._released = trio.Event()

    def mark_sent(self) -> None:
        self._sent_at = trio.current_time()
        self._sent.set()

    def mark_started(self) -> None:
        for prefix in self._prefixes:
            prefix.warm_until = self._sent_at + LIFETIME_S
        self.release_waiters()

    def release_waiters(self) -> None:
        for prefix in self._prefixes:
            if prefix.leader is self:
                prefix.leader = None
        self._sent.set()
        self._released.set()

    async def wait(self, timeout_s: float) -> bool:
        """Wait until the request starts streaming or fails. Return false if `timeout_s` passes after it is sent."""
        await self._sent.wait()
        with trio.move_on_at(self._sent_at + timeout_s):
            await self._released.wait()
        return self._released.is_set()


class CacheWarmer:
    def __init__(self, caching: CachePolicy) -> None:
        self._caching = caching
        self._prefixes = WeakKeyDictionary[History, dict[str | None, CachedPrefix]]()

    @asynccontextmanager
    async def attempt(self, request: Request, timeout_s: float) -> AsyncIterator[RequestProgress]:
        """Wait while a sibling warms the shared prefix. If that sibling fails, the next one takes its place."""
        key = self._caching.key_for(request)
        nodes = filter(None, (request.shared, request.history))
        prefixes = [self._prefixes.setdefault(node, {}).setdefault(key, CachedPrefix()) for node in nodes]
        progress, shared = RequestProgress(prefixes), prefixes[0]
        while self._is_worth_warming(request, key):
            shared.leader = shared.leader or progress
            if shared.leader is progress or not await shared.leader.wait(timeout_s):
                break
        try:
            yield progress
        finally:
            progress.release_waiters()

    def _is_worth_warming(self, request: Request, key: str | None) -> bool:
        if self._caching.kind == "none" or request.shared is None or request.siblings < 2:
            return False
        uncached_tokens = tokens_in(request.preamble, request.shared)
        if cached := self._longest_cached_prefix(request.shared, key):
            uncached_tokens -= tokens_in(request.preamble, cached)
        return uncached_tokens * ESTIMATE_DISCOUNT >= self._caching.prefix_tokens_min

    def _longest_cached_prefix(self, node: History | None, key: str | None) -> History | None:
        """The parent's last request has usually cached all or most of what its lanes share."""
        for _ in range(LOOKBACK_MESSAGES):
            if node is None:
                break
            prefix = self._prefixes.get(node, {}).get(key)
            if prefix and trio.current_time() < prefix.warm_until:
                return node
            node = node.earlier
        return None
