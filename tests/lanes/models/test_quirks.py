"""Refusals in the words of the servers that send them."""

import json

import pytest

from lanes.models import Response, open_models
from oplog import Settings
from tests.lanes.models.server import CLAUDE, HASTY, MODELS, Retries, ask, refuses, request, speaks, together

TUNED = Settings(request={"effort": "medium", "temperature": 0.2, "output_max": 20_000})
REFUSALS = {
    "chat": {
        '"max_tokens"': "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
        "20000": "max_tokens is too large: 20000. This model supports at most 16384 completion tokens.",
        "temperature": "Unsupported value: 'temperature' does not support 0.2 with this model.",
        "medium": "Function tools with reasoning_effort are not supported. Set reasoning_effort to 'none'.",
        "stream_options": "Unrecognized request argument supplied: stream_options",
    },
    "messages": {
        "temperature": "`temperature` may only be set to 1 when thinking is enabled or in adaptive mode.",
        "adaptive": "adaptive thinking is not supported on this model",
        "20000": "max_tokens: 20000 > 8192, which is the maximum allowed number of output tokens",
        "cache_control": "system.0.cache_control: Extra inputs are not permitted",
    },
    "responses": {
        "include": "Encrypted content is not supported with this model.",
        "effort": "Unsupported parameter: 'reasoning.effort' is not supported with this model.",
        "prompt_cache_key": "Unknown parameter: 'prompt_cache_key'.",
    },
}
ADAPTED = {
    "chat": {"max_completion_tokens": 16384, "reasoning_effort": "none"},
    "messages": {"max_tokens": 8192, "thinking": {"type": "enabled", "budget_tokens": 4096}},
    "responses": {"temperature": 0.2, "max_output_tokens": 20_000},
}


@pytest.mark.parametrize("protocol", MODELS)
async def test_refusals_are_met_one_by_one_and_remembered(server, protocol):
    async def picky(sent):
        complaints = [words for sign, words in REFUSALS[protocol].items() if sign in json.dumps(sent)]
        return refuses(400, {"error": {"message": complaints[0]}}) if complaints else speaks(protocol, "Hi")

    server.script(picky)
    options = {"model": MODELS[protocol], "cache_key": "session"}
    async with open_models(TUNED, HASTY) as models:
        outcomes = await together(models, [request(lane=lane, **options) for lane in "abcd"])
        assert all(isinstance(outcome, Response) for outcome in outcomes)
        sent_before = len(server.bodies)
        await models.reply(request(**options))
    assert len(server.bodies) == sent_before + 1
    assert server.sent().items() >= ADAPTED[protocol].items()


async def test_a_setting_is_never_dropped_in_silence(server):
    server.script(refuses(400, {"error": "No temperature here"}), speaks("messages", "Hi"))
    retries = Retries()
    await ask(settings=TUNED, model=CLAUDE, on_retry=retries)
    assert [(retry.fault, retry.wait_s) for retry in retries] == [("HTTP 400: No temperature here", 0)]


@pytest.mark.parametrize(
    ("words", "requests"), [("temperature", 2), ("max_completion_tokens", 3), ("top_p", 1)]
)
async def test_adapting_ends_when_it_does_not_help(server, words, requests):
    server.script(refuses(400, {"error": words}))
    assert ((await ask(settings=TUNED)).cause, len(server.bodies)) == ("rejected", requests)
