import os
import subprocess
import sys

import pytest
from genai_prices import Usage as LibraryUsage
from genai_prices import calc_price

from lanes.models import ModelFacts, facts_of, tokens_in
from oplog import History, Prompt, Reply, Settings, ToolCall
from oplog.providers import Price
from tests.lanes.models.server import (
    CLAUDE,
    DEFAULTS,
    DONE,
    HELLO,
    MODEL,
    PREAMBLE,
    Answer,
    ask,
    delta,
    event,
    item,
    messages_end,
    messages_start,
    responses_end,
)


def library_price(name, **tokens):
    return pytest.approx(float(calc_price(LibraryUsage(**tokens), name).total_price))


async def test_cache_reads_and_writes_are_priced_as_the_library_prices_them(server):
    start = messages_start(input_tokens=10, cache_read_input_tokens=5000, cache_creation_input_tokens=700)
    server.script(Answer([start, messages_end(output_tokens=30)]))
    usage = (await ask(model=CLAUDE)).usage
    assert (usage.input, usage.cached, usage.output) == (5710, 5000, 30)
    cache = {"cache_read_tokens": 5000, "cache_write_tokens": 700, "output_tokens": 30}
    assert usage.usd == library_price("claude-sonnet-4-5", input_tokens=5710, **cache)


@pytest.mark.parametrize("tokens", [10_000, 272_000, 272_001])
async def test_a_long_prompt_has_its_own_price(server, tokens):
    details = {"cached_tokens": 5000, "cache_write_tokens": 700}
    usage = {"input_tokens": tokens, "input_tokens_details": details, "output_tokens": 30}
    server.script(Answer([item("message"), responses_end(usage=usage)]))
    cache = {"cache_read_tokens": 5000, "cache_write_tokens": 700, "output_tokens": 30}
    usd = (await ask(model="openai/gpt-5.6-luna")).usage.usd
    assert usd == library_price("gpt-5.6-luna", input_tokens=tokens, **cache)


async def test_the_reported_cost_overrides_the_configured_price(server):
    settings = Settings(models={"openai-chat/gpt-4o": {"price": {"input": 1, "output": 2}}})
    own_key = {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}
    for figures, usd in (({}, 3), ({"cost": 0}, 0), ({"cost": 0.25}, 0.25), (own_key, 5.25)):
        usage = {"prompt_tokens": 100_000, "completion_tokens": 1_450_000, **figures}
        server.script(Answer([delta("stop"), event({"usage": usage}), DONE]))
        assert (await ask(settings=settings, model="openai-chat/gpt-4o")).usage.usd == usd


def test_a_model_is_found_by_name_under_any_provider_except_ollama():
    claude = facts_of(CLAUDE, DEFAULTS)
    price = Price(input=3, output=15, cache_read=0.3, cache_write=3.75)
    assert (claude.window, claude.price) == (200_000, price)
    for name in ("openai-chat/claude-sonnet-4-5", "acme/anthropic/claude-sonnet-4-5"):
        assert facts_of(name, DEFAULTS) == claude
    for name in (MODEL, "ollama/deepseek-r1"):
        assert facts_of(name, DEFAULTS) == ModelFacts(None, 32_000, None)


def test_configured_limits_override_the_catalogue():
    assert facts_of(MODEL, Settings(models={MODEL: {"window": 8192}})) == ModelFacts(8192, 2048, None)
    facts = facts_of(CLAUDE, Settings(models={CLAUDE: {"output_max": 64_000}}))
    assert (facts.window, facts.output_max) == (200_000, 64_000)


def test_the_library_is_imported_only_to_build_or_repair_the_cache(home):
    code = (
        "import sys; from lanes.models import facts_of; from oplog import Settings;"
        f"print(facts_of({CLAUDE!r}, Settings()).price.output, 'genai_prices' in sys.modules)"
    )

    def run():
        return subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert [run(), run()] == [["15.0", "True"], ["15.0", "False"]]
    (cache_file,) = (home / ".cache" / "pi-lanes" / "prices").iterdir()
    os.truncate(cache_file, 20)
    assert run() == ["15.0", "True"]


def test_the_estimate_grows_with_all_that_is_sent():
    def added(message):
        return tokens_in(PREAMBLE, HELLO.then(message)) - tokens_in(PREAMBLE, HELLO)

    text = "four" * 1000
    call = ToolCall(id="a", name="write", arguments=text)
    for message in (Prompt(text=text), Reply(model=MODEL, reasoning=text), Reply(model=MODEL, calls=(call,))):
        assert 1000 < added(message) < 1200
    assert added(Prompt(text="語" * 1000)) > 800
    assert added(Reply(model=MODEL, native={"items": [text]})) > 500
    assert tokens_in(PREAMBLE.model_copy(update={"system": text}), History()) > 1000
