"""What a round is likely to cost, to be seen before it starts."""

from lanes.models import tokens_in
from oplog import Preamble, Settings
from orchestrator.budget import describe_cap
from orchestrator.gate import Gate
from orchestrator.state import Round

TURNS = 8
TURNS_WITH_ATTACHED = 2
READ_TOKENS_A_TURN = 2_000
OUTPUT_TOKENS_A_TURN = 500


def estimate(round: Round, preamble: Preamble, settings: Settings, gate: Gate) -> str:
    tokens, usd, price = 0, 0.0, None
    for lane in (lane for lane in round.lanes.values() if not lane.spec.run):
        prefix, attached = (
            tokens_in(preamble, lane.history),
            sum(each.end - each.start for each in lane.spec.attached) // 4,
        )
        turns = TURNS_WITH_ATTACHED if lane.spec.attached else TURNS
        # Each turn sends all that came before it, from the cache, and adds a little.
        added = turns * (READ_TOKENS_A_TURN + OUTPUT_TOKENS_A_TURN)
        cached, output = turns * prefix + (attached + added // 2) * (turns - 1), turns * OUTPUT_TOKENS_A_TURN
        added += attached
        tokens += cached + added + output
        if price := gate.facts(lane.model(settings)).price:
            read = price.input if price.cache_read is None else price.cache_read
            usd += (cached * read + added * (price.cache_write or price.input) + output * price.output) / 1e6
    if not tokens:
        return "Estimate: no model is used."
    spent = f"${gate.spent.usd:,.2f}" if price else f"{gate.spent.tokens:,.0f} tokens"
    return (
        f"Estimate: {round_off(tokens):,} tokens{f', ${usd:,.2f}' if price else ''}, at {turns} turns a lane. "
        f"Budget: {describe_cap(gate.cap, price)}; spent so far: {spent}."
    )


def round_off(count: int) -> int:
    """To two figures, which is more than an estimate knows."""
    return round(count, 2 - len(str(count)))
