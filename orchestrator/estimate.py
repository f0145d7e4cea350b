"""What a round is likely to cost, to be seen before it starts."""

from lanes.models import tokens_in
from oplog import Preamble, Settings
from orchestrator.budget import describe_cap
from orchestrator.gate import Gate
from orchestrator.state import Round

TURNS = 8
READ_TOKENS_A_TURN = 2_000
OUTPUT_TOKENS_A_TURN = 500


def estimate(round: Round, preamble: Preamble, settings: Settings, gate: Gate) -> str:
    tokens, usd, price = 0, 0.0, None
    for lane in (lane for lane in round.lanes.values() if not lane.spec.run):
        prefix = tokens_in(preamble, lane.history)
        # Each turn sends all that came before it, from the cache, and adds a little.
        added = TURNS * (READ_TOKENS_A_TURN + OUTPUT_TOKENS_A_TURN)
        cached, output = TURNS * prefix + added * (TURNS - 1) // 2, TURNS * OUTPUT_TOKENS_A_TURN
        tokens += cached + added + output
        if price := gate.facts(lane.model(settings)).price:
            read = price.input if price.cache_read is None else price.cache_read
            usd += (cached * read + added * (price.cache_write or price.input) + output * price.output) / 1e6
    if not tokens:
        return "Estimate: no model is used."
    spent = f"${gate.spent.usd:,.2f}" if price else f"{gate.spent.tokens:,.0f} tokens"
    return (
        f"Estimate: {round_off(tokens):,} tokens{f', ${usd:,.2f}' if price else ''}, at {TURNS} turns a lane. "
        f"Budget: {describe_cap(gate.cap, price)}; spent so far: {spent}."
    )


def round_off(count: int) -> int:
    """To two figures, which is more than an estimate knows."""
    return round(count, 2 - len(str(count)))
