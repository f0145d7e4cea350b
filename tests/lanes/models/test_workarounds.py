"""The error messages in these tests are worded as real servers word them."""

import json

import pytest

from lanes.models import Response, open_models
from oplog import Settings
from tests.lanes.models.server import (
    CLAUDE,
    FAST_RETRIES,
    MODELS,
    RetryLog,
    ask,
    ask_all,
    http_error,
    request,
    text_reply,
)

TUNED = Settings(request={"effort": "medium", "temperature": 0.2, "output_max": 20_000})
REJECTIONS = {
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
async def test_rejected_parameters_are_worked_around_one_by_one_and_remembered(server, protocol):
    async def strict_server(sent):
        errors = [message for trigger, message in REJECTIONS[protocol].items() if trigger in json.dumps(sent)]
        return http_error(400, {"error": {"message": errors[0]}}) if errors else text_reply(protocol, "Hi")

    server.script(strict_server)
    options = {"model": MODELS[protocol], "cache_key": "session"}
    async with open_models(TUNED, FAST_RETRIES) as models:
        outcomes = await ask_all(models, [request(lane=lane, **options) for lane in "abcd"])
        assert all(isinstance(outcome, Response) for outcome in outcomes)
        sent_before = len(server.bodies)
        await models.reply(request(**options))
    assert len(server.bodies) == sent_before + 1
    assert server.sent().items() >= ADAPTED[protocol].items()


async def test_dropping_a_setting_is_reported_as_a_retry(server):
    server.script(http_error(400, {"error": "No temperature here"}), text_reply("messages", "Hi"))
    retries = RetryLog()
    await ask(settings=TUNED, model=CLAUDE, on_retry=retries)
    assert [(retry.error, retry.wait_s) for retry in retries] == [("HTTP 400: No temperature here", 0)]


@pytest.mark.parametrize(
    ("message", "requests"), [("temperature", 2), ("max_completion_tokens", 3), ("top_p", 1)]
)
async def test_retries_stop_when_no_workaround_helps(server, message, requests):
    server.script(http_error(400, {"error": message}))
    assert ((await ask(settings=TUNED)).cause, len(server.bodies)) == ("rejected", requests)
