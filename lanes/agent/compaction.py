"""Making room in a history. All of it gives way to a summary, so no call is ever parted from its result."""

from lanes.agent.state import LaneState
from lanes.models import Failure, Request, tokens_in
from lanes.runtime import Runtime
from oplog import History, Message, Prompt, Reply, ops

FULL = 0.75
"""The share of the window at which a history is compacted. The rest is for the summary's own request."""
FULL_TO_FORK = 0.6
"""A lane needs room to work in."""
ATTEMPTS_MAX = 4
MESSAGE_CHARACTERS_MIN = 200

SUMMARISE = (
    "Your context is full. Call no tool. Write notes from which the work can go on without this conversation: "
    "what was asked and agreed, what you have learned (exact paths, names and interfaces), what is done, and what is left."
)


def is_full(runtime: Runtime, lane: LaneState, window: int | None) -> bool:
    """A server's refusal outranks what is known of its model: a local one often runs with a smaller window."""
    limit = min(filter(None, (window, lane.overflowed_at)), default=None)
    if limit is None or not lane.compactable:
        return False
    tokens = max(lane.reported_tokens, tokens_in(runtime.preamble, lane.history))
    return tokens > limit * (FULL_TO_FORK if lane.only_inherits else FULL)


async def summarise(
    runtime: Runtime, lane: str, history: History, model: str, *, fits: bool
) -> ops.Compacted | Failure:
    """Ask at the end of the history, whose prefix is cached. If that does not fit, ask about an abridged copy."""
    size = tokens_in(runtime.preamble, history)
    # Without a summary, the record itself is better than nothing.
    record = _abridged(history, size // 4)
    # A token is about four characters, so the first abridgement is half of the history.
    for characters in [*[None] * fits, *(size * 4 >> halvings for halvings in range(1, ATTEMPTS_MAX + 1))]:
        await runtime.journal.sync()
        response = await runtime.model.reply(
            Request(lane, model, runtime.preamble, summary_request(history, characters))
        )
        if not isinstance(response, Failure):
            reply = response.reply
            summary = reply.text if reply.text.strip() and not reply.calls else record
            return ops.Compacted(
                lane=lane,
                summary=summary,
                usage=response.usage,
                model=reply.model,
                output_max=response.output_max,
                abridged_to=characters,
            )
        if response.cause != "overflow":
            return response
    return ops.Compacted(lane=lane, summary=record)


def summary_request(history: History, abridged_to: int | None) -> History:
    if abridged_to is None:
        return history.then(Prompt(text=SUMMARISE))
    return History().then(Prompt(text=f"{_abridged(history, abridged_to)}\n\n{SUMMARISE}"))


def _abridged(history: History, characters: int) -> str:
    """Every message cut to an equal share. If that is still too much, the middle of the conversation goes."""
    messages = history.messages()
    share = max(MESSAGE_CHARACTERS_MIN, characters // max(len(messages), 1))
    return _ends("\n".join(_ends(_as_text(message), share) for message in messages), characters)


def _as_text(message: Message) -> str:
    if isinstance(message, Reply):
        return "\n".join(
            [f"[you] {message.text}", *(f"[call] {call.name} {call.arguments}" for call in message.calls)]
        )
    return f"[{'user' if isinstance(message, Prompt) else 'result'}] {message.text}"


def _ends(text: str, characters: int) -> str:
    half = max(characters // 2, 1)
    return text if len(text) <= characters else f"{text[:half]} […] {text[-half:]}"
