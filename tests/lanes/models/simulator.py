"""This scripted answer for `Server` simulates Anthropic's published rules for prompt caching and signatures."""

import json
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from itertools import accumulate, count

import trio

from tests.lanes.models.server import Answer, block, http_error, messages_end, messages_start

CHARACTERS_PER_TOKEN = 4
TOKENS_MIN = 1024
LOOKBACK_BLOCKS = 20
MARKS_MAX = 4
LIFETIME_S = 300
READ_PRICE, WRITE_PRICE = 0.1, 1.25
PREFILL_S, OUTPUT_S = 2, 30


@dataclass
class Bill:
    at: float
    uncached: int
    read: int
    written: int

    @property
    def cost(self):
        """Return the cost in units of one uncached input token."""
        return self.uncached + self.read * READ_PRICE + self.written * WRITE_PRICE


@dataclass
class Anthropic:
    calls_per_reply: int = 0
    bills: list[Bill] = field(default_factory=list)
    _expiry: dict = field(default_factory=dict)
    _ids: count = field(default_factory=count)

    async def __call__(self, sent):
        blocks = [("tools", tool) for tool in sent["tools"]] + [("system", part) for part in sent["system"]]
        blocks += [(message["role"], part) for message in sent["messages"] for part in message["content"]]
        marks = [index for index, (_, part) in enumerate(blocks) if part.pop("cache_control", None)]
        texts = [json.dumps(one) for one in blocks]
        prefixes = list(accumulate(texts, _extend, initial=sent["model"]))[1:]
        # A signature covers all the blocks before it, except earlier thinking.
        bound = sent["model"]
        for (_, part), text in zip(blocks, texts, strict=True):
            if part.get("type") != "thinking":
                bound = _extend(bound, text)
            elif part["signature"] != bound:
                return _invalid(
                    "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
                )
        if len(marks) > MARKS_MAX:
            return _invalid("A maximum of 4 marked blocks may be provided.")
        tokens = list(accumulate(len(text) // CHARACTERS_PER_TOKEN for text in texts))
        return self._answer(prefixes, tokens, [mark for mark in marks if tokens[mark] >= TOKENS_MIN], bound)

    def _answer(self, prefixes, tokens, marks, signature):
        now = trio.current_time()
        near = {index for mark in marks for index in range(max(0, mark - LOOKBACK_BLOCKS), mark + 1)}
        hits = [index for index in near if self._expiry.get(prefixes[index], -1) > now]
        read = max((tokens[index] for index in hits), default=0)
        cached = max((tokens[mark] for mark in marks), default=0)
        bill = Bill(now, tokens[-1] - cached, read, cached - read)
        self.bills.append(bill)

        async def prefill():
            await trio.sleep(PREFILL_S)
            self._expiry |= {prefixes[index]: now + LIFETIME_S for index in (*marks, *hits)}

        start = messages_start(
            input_tokens=bill.uncached, cache_read_input_tokens=read, cache_creation_input_tokens=bill.written
        )
        parts = [
            {"type": "thinking", "thinking": "Hmm.", "signature": signature},
            {"type": "text", "text": "Hi"},
        ]
        for _ in range(self.calls_per_reply):
            parts.append({"type": "tool_use", "id": f"toolu_{next(self._ids)}", "name": "read"})
        output = [block(index, part) for index, part in enumerate(parts)]
        return Answer([prefill, start, partial(trio.sleep, OUTPUT_S), *output, messages_end(output_tokens=9)])


def _extend(digest, text):
    return sha256((digest + text).encode()).hexdigest()


def _invalid(message):
    return http_error(400, {"type": "error", "error": {"type": "invalid_request_error", "message": message}})
