"""Siblings that start together on a cold prefix each pay for all of it, so one goes ahead."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from math import inf
from weakref import WeakKeyDictionary

import trio

from lanes.models.caching import Caching
from lanes.models.interface import Request
from lanes.models.tokens import tokens_in
from oplog import History

LIFETIME_S = 270
"""An entry lasts five minutes from the start of the last request that used it."""
LOOKBACK_MESSAGES = 20
ESTIMATE_SURELY = 0.85
"""The part of an estimate that a tokenizer is likely to confirm."""


class Prefix:
    """One entry in the provider's cache, as far as can be told from here."""

    def __init__(self) -> None:
        self.warm_until = -inf
        self.pioneer: Attempt | None = None


class Attempt:
    """One request, which tells those that wait behind it how far it has come."""

    def __init__(self, prefixes: list[Prefix], head_start_s: float) -> None:
        self._prefixes = prefixes
        self._head_start_s = head_start_s
        self._sent_at = inf
        self._on_its_way = trio.Event()
        self._out_of_the_way = trio.Event()

    def sent(self) -> None:
        self._sent_at = trio.current_time()
        self._on_its_way.set()

    def begun(self) -> None:
        for prefix in self._prefixes:
            prefix.warm_until = self._sent_at + LIFETIME_S
        self.step_aside()

    def step_aside(self) -> None:
        for prefix in self._prefixes:
            if prefix.pioneer is self:
                prefix.pioneer = None
        self._on_its_way.set()
        self._out_of_the_way.set()

    async def follow(self) -> bool:
        """Wait until its stream begins or it fails. False if its head start ran out first."""
        await self._on_its_way.wait()
        with trio.move_on_at(self._sent_at + self._head_start_s):
            await self._out_of_the_way.wait()
        return self._out_of_the_way.is_set()


class Warming:
    def __init__(self, caching: Caching, head_start_s: float) -> None:
        self._caching = caching
        self._head_start_s = head_start_s
        self._prefixes = WeakKeyDictionary[History, dict[str | None, Prefix]]()

    @asynccontextmanager
    async def attempt(self, request: Request) -> AsyncIterator[Attempt]:
        """Waits while a sibling warms the prefix. If that one fails, the next takes its place."""
        key = self._caching.key_for(request)
        nodes = filter(None, (request.shared, request.history))
        prefixes = [self._prefixes.setdefault(node, {}).setdefault(key, Prefix()) for node in nodes]
        attempt, shared = Attempt(prefixes, self._head_start_s), prefixes[0]
        while self._is_worth_warming(request, key):
            if shared.pioneer is None:
                shared.pioneer = attempt
                break
            if not await shared.pioneer.follow():
                break
        try:
            yield attempt
        finally:
            attempt.step_aside()

    def _is_worth_warming(self, request: Request, key: str | None) -> bool:
        if self._caching.kind == "none" or request.shared is None or request.siblings < 2:
            return False
        warm = self._warm_part(request.shared, key)
        cold = tokens_in(request.preamble, request.shared) - (
            tokens_in(request.preamble, warm) if warm else 0
        )
        return cold * ESTIMATE_SURELY >= self._caching.tokens_min

    def _warm_part(self, node: History | None, key: str | None) -> History | None:
        """The parent's own last request has usually paid for all or most of what its lanes share."""
        for _ in range(LOOKBACK_MESSAGES):
            if node is None:
                break
            prefix = self._prefixes.get(node, {}).get(key)
            if prefix and trio.current_time() < prefix.warm_until:
                return node
            node = node.earlier
        return None
