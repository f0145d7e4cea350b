"""What a round is likely to cost, to be seen before it starts."""

from collections.abc import Mapping

from lanes.models import tokens_in
from oplog import Preamble, Settings
from orchestrator.engine.budget import describe_cap
from orchestrator.engine.budgeted_model import BudgetedModel
from orchestrator.session import Lane

READ_TOKENS_A_TURN = 2_000
OUTPUT_TOKENS_A_TURN = 500


def estimate(
    expected_turns: Mapping[Lane, int], preamble: Preamble, settings: Settings, models: BudgetedModel
) -> str:
    tokens, usd, price = 0, 0.0, None
    for lane, turns in (each for each in expected_turns.items() if each[1]):
        prefix = tokens_in(preamble, lane.dialogue.history)
        attached = sum(each.end - each.start for each in lane.spec.attached) // 4
        # Each turn sends all that came before it, from the cache, and adds a little.
        added = turns * (READ_TOKENS_A_TURN + OUTPUT_TOKENS_A_TURN)
        cached, output = turns * prefix + (attached + added // 2) * (turns - 1), turns * OUTPUT_TOKENS_A_TURN
        added += attached
        tokens += cached + added + output
        if known := models.facts(lane.model(settings)).price:
            price = known
            read = price.input if price.cache_read is None else price.cache_read
            usd += (cached * read + added * (price.cache_write or price.input) + output * price.output) / 1e6
    if not tokens:
        return "Estimate: no model is used."
    # Two significant figures are already more than an estimate knows.
    tokens = round(tokens, 2 - len(str(tokens)))
    spent = f"${models.spent.usd:,.2f}" if price else f"{models.spent.tokens:,.0f} tokens"
    return (
        f"Estimate: {tokens:,} tokens{f', ${usd:,.2f}' if price else ''}, at {turns} turns a lane. "
        f"Budget: {describe_cap(models.cap, price)}; spent so far: {spent}."
    )
