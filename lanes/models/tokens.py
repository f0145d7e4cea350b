"""How many tokens a request holds, without a tokenizer."""

from math import ceil
from weakref import WeakKeyDictionary

import orjson

from lanes.models.memo import since_known
from oplog import History, Message, Preamble, Reply

BYTES_PER_TOKEN = 3.5
"""Prose has 4 or more, and code a little under."""
FRAMING_TOKENS = 6
"""Around each message, call and tool."""

_totals = WeakKeyDictionary[History, int]()
_latest: list[tuple[Preamble, int]] = []


def tokens_in(preamble: Preamble, history: History) -> int:
    """A slightly high estimate of a request's input. Each message is measured once."""
    unseen, known = since_known(history, _totals)
    total = known or 0
    for node, message in unseen:
        total = _totals[node] = total + _tokens_of(message)
    return total + _tokens_of_preamble(preamble)


def _tokens_of_preamble(preamble: Preamble) -> int:
    """Every request of a job has the same one, so the latest is remembered."""
    if not _latest or _latest[0][0] is not preamble:
        tools = (
            tool.name + tool.description + orjson.dumps(tool.parameters).decode() for tool in preamble.tools
        )
        _latest[:] = [
            (preamble, sum(FRAMING_TOKENS + tokens_of_text(text) for text in (preamble.system, *tools)))
        ]
    return _latest[0][1]


def tokens_of_text(text: str) -> int:
    return ceil(len(text if text.isascii() else text.encode(errors="replace")) / BYTES_PER_TOKEN)


def _tokens_of(message: Message) -> int:
    tokens = FRAMING_TOKENS + tokens_of_text(message.text)
    if isinstance(message, Reply):
        tokens += sum(FRAMING_TOKENS + tokens_of_text(call.name + call.arguments) for call in message.calls)
        # Hidden reasoning counts too, and only the size of its ciphertext tells how much there is.
        sealed = len(orjson.dumps(message.native)) / 2 / BYTES_PER_TOKEN if message.native else 0
        tokens += max(tokens_of_text(message.reasoning), ceil(sealed))
    return tokens
