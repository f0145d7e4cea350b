"""Making room in a history. A summary replaces all of it, so no tool call is ever parted from its result."""

from lanes.agent.client import ModelClient
from lanes.agent.dialogue import Dialogue
from lanes.models import Failure
from oplog import History, Message, Prompt, Reply, ops

FULL = 0.75
"""A history is compacted at this share of the window. The rest is needed to ask for the summary."""
FULL_TO_FORK = 0.6
"""An inherited history is compacted sooner, so that the new lane has room to work in."""
ATTEMPTS_MAX = 4
MESSAGE_CHARACTERS_MIN = 200

SUMMARISE = (
    "Your context is full. Call no tool. Write notes from which the work can go on without this conversation: "
    "what was asked and agreed, what you have learned (exact paths, names and interfaces), what is done, and what is left."
)


def is_full(client: ModelClient, dialogue: Dialogue, window: int | None) -> bool:
    # A local server often runs a model with a smaller window, so a refused size also counts as a limit.
    limit = min(filter(None, (window, dialogue.overflowed_at)), default=None)
    if limit is None or not dialogue.compactable:
        return False
    tokens = max(dialogue.reported_tokens, client.count_tokens(dialogue.history))
    return tokens > limit * (FULL_TO_FORK if dialogue.only_inherits else FULL)


async def summarise(
    client: ModelClient, lane: str, history: History, model: str, *, fits: bool
) -> ops.Compacted | Failure:
    """Ask for a summary after the whole history, which is cached. If that does not fit, abridge the history."""
    size = client.count_tokens(history)
    # If the model gives no summary, the abridged history is better than nothing.
    fallback = _abridged(history, size // 4)
    # A token is about four characters, so the first abridgement is half of the history.
    lengths = [size * 4 >> halvings for halvings in range(1, ATTEMPTS_MAX + 1)]
    for characters in [None, *lengths] if fits else lengths:
        response = await client.ask(lane, model, summary_request(history, characters))
        if not isinstance(response, Failure):
            reply = response.reply
            summary = reply.text if reply.text.strip() and not reply.calls else fallback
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
    return ops.Compacted(lane=lane, summary=fallback)


def summary_request(history: History, abridged_to: int | None) -> History:
    if abridged_to is None:
        return history.then(Prompt(text=SUMMARISE))
    return History().then(Prompt(text=f"{_abridged(history, abridged_to)}\n\n{SUMMARISE}"))


def _abridged(history: History, characters: int) -> str:
    """Cut every message to an equal share. If that is still too long, drop the middle of the conversation."""
    messages = history.messages()
    share = max(MESSAGE_CHARACTERS_MIN, characters // max(len(messages), 1))
    return _cut_middle("\n".join(_cut_middle(_as_text(message), share) for message in messages), characters)


def _as_text(message: Message) -> str:
    if isinstance(message, Reply):
        return "\n".join(
            [f"[you] {message.text}", *(f"[call] {call.name} {call.arguments}" for call in message.calls)]
        )
    return f"[{'user' if isinstance(message, Prompt) else 'result'}] {message.text}"


def _cut_middle(text: str, characters: int) -> str:
    half = max(characters // 2, 1)
    return text if len(text) <= characters else f"{text[:half]} […] {text[-half:]}"
