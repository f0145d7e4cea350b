"""This module estimates the tokens in a request without a tokenizer."""

from math import ceil
from weakref import WeakKeyDictionary

import orjson

from lanes.models.history_cache import messages_after_cached
from oplog import History, Message, Preamble, Reply

BYTES_PER_TOKEN = 3.5
"""Prose has 4 or more bytes per token, and code has a little under 4."""
FRAMING_TOKENS = 6
"""Each message, tool call and tool definition adds this many tokens of framing."""

_totals = WeakKeyDictionary[History, int]()
_latest_preamble: list[tuple[Preamble, int]] = []


def tokens_in(preamble: Preamble, history: History) -> int:
    """Return a slightly high estimate of a request's input tokens. Each message is measured only once."""
    uncached, cached_total = messages_after_cached(history, _totals)
    total = cached_total or 0
    for node, message in uncached:
        total = _totals[node] = total + _tokens_of_message(message)
    return total + _tokens_of_preamble(preamble)


def _tokens_of_preamble(preamble: Preamble) -> int:
    """Every request of a job has the same preamble, so the count for the latest preamble is cached."""
    if not _latest_preamble or _latest_preamble[0][0] is not preamble:
        texts = [preamble.system]
        for tool in preamble.tools:
            texts.append(tool.name + tool.description + orjson.dumps(tool.parameters).decode())
        _latest_preamble[:] = [(preamble, sum(FRAMING_TOKENS + tokens_of_text(text) for text in texts))]
    return _latest_preamble[0][1]


def tokens_of_text(text: str) -> int:
    return ceil(len(text if text.isascii() else text.encode(errors="replace")) / BYTES_PER_TOKEN)


def _tokens_of_message(message: Message) -> int:
    tokens = FRAMING_TOKENS + tokens_of_text(message.text)
    if isinstance(message, Reply):
        tokens += sum(FRAMING_TOKENS + tokens_of_text(call.name + call.arguments) for call in message.calls)
        # Hidden reasoning counts too, and only the size of its ciphertext tells how much there is.
        encrypted = len(orjson.dumps(message.native)) / 2 / BYTES_PER_TOKEN if message.native else 0
        tokens += max(tokens_of_text(message.reasoning), ceil(encrypted))
    return tokens
