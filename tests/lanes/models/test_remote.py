import os
import subprocess
import sys
import weakref

import pytest
import trio

from lanes.files.redaction import known_secrets
from lanes.models import check_model, open_models
from lanes.models.chat import ChatCompletions
from lanes.models.history_encoder import HistoryEncoder
from lanes.models.presets import PRESETS
from oplog import History, Prompt, Settings, UserError
from tests.lanes.models.server import DEFAULTS, MODEL, MODELS, ask, request, text_reply

URL_ERROR = (
    "OPENAI_BASE_URL is not an http:// or https:// URL.",
    "Set it to the server's base URL, such as http://localhost:8080/v1.",
)


async def test_a_lane_keeps_one_connection_until_it_is_released(server):
    async def converse(lane):
        for _ in range(3):
            await models.reply(request(lane=lane))

    async with open_models(DEFAULTS) as models:
        async with trio.open_nursery() as nursery:
            for lane in "abcd":
                nursery.start_soon(converse, lane)
        assert (server.opened, len(server.bodies)) == (4, 12)
        await models.release("a")
        await server.closed.acquire()
        assert server.closed.value == 0
    for _ in "bcd":
        await server.closed.acquire()


def test_a_message_is_encoded_once_and_forgotten_with_its_history():
    encoded = []

    class Plain(ChatCompletions):
        def encode(self, message):
            encoded.append(message.text)
            return message.text.encode()

    encoder = HistoryEncoder(Plain(PRESETS["openai-chat"]), MODEL)
    shared = History()
    for turn in range(2000):
        shared = shared.then(Prompt(text=str(turn)))
    for lane in "abc":
        messages = encoder.encode(shared.then(Prompt(text=lane)))
        assert [message.data for message in messages[-2:]] == [b"1999", lane.encode()]
    assert encoded == [*map(str, range(2000)), *"abc"]
    alive = weakref.ref(shared)
    del shared
    assert alive() is None


def test_slow_libraries_are_not_imported_at_start_up():
    code = "import sys, lanes.models; print({'httpx', 'genai_prices'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"set()\n"


@pytest.mark.parametrize(
    ("name", "environment", "message", "hint"),
    [
        ("gpt", {}, "The model 'gpt' is not of the form PROVIDER/NAME.", "Try --model openai-chat/gpt."),
        (
            "openai-chat/",
            {},
            "The model 'openai-chat/' is not of the form PROVIDER/NAME.",
            "Try --model openai-chat/NAME.",
        ),
        (
            "acme/x",
            {},
            "There is no provider 'acme'.",
            "Use one of: anthropic, openai, openai-chat, openrouter, ollama, deepseek, gemini. "
            "Or describe it under [providers.acme] in config.toml.",
        ),
        (
            MODEL,
            {"OPENAI_API_KEY": " \n"},
            "OPENAI_API_KEY is not set.",
            "Set it to your key, or set OPENAI_BASE_URL to a server that needs none.",
        ),
        (
            MODEL,
            {"OPENAI_API_KEY": "sk-a\nb"},
            "OPENAI_API_KEY holds a line break or another character that no key has.",
            "Copy the key again.",
        ),
        *(
            (MODEL, {"OPENAI_BASE_URL": url}, *URL_ERROR)
            for url in ("localhost:8080", "http://", "http://a:port", "http://[", "http://a b")
        ),
    ],
)
def test_a_bad_model_name_key_or_url_is_explained(monkeypatch, name, environment, message, hint):
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    with pytest.raises(UserError) as caught:
        check_model(name, DEFAULTS)
    assert (caught.value.message, caught.value.hint) == (message, hint)


async def test_a_configuration_error_during_a_run_is_returned_as_a_failure(server, monkeypatch, tmp_path):
    assert (await ask(model="acme/x")).detail.startswith("There is no provider 'acme'.")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    assert (await ask()).reply.text == "Hi"
    assert b"authorization" not in dict(server.heads[0].headers)
    monkeypatch.setenv("OPENAI_BASE_URL", f"https://{server.host}")
    assert "SSL_CERT_FILE or SSL_CERT_DIR is unusable" in (await ask()).detail


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ({}, "The provider 'acme' has no base_url."),
        ({"base_url": "acme"}, "providers.acme.base_url is not an http:// or https:// URL."),
        ({"base_url": "http://localhost", "key_env": "ACME_KEY"}, "ACME_KEY is not set."),
        (
            {"base_url": "http://localhost", "key_env": "sk-1"},
            "providers.acme.key_env is not the name of a variable.",
        ),
        (
            {"base_url": "http://localhost", "headers": {"a": "b\n"}},
            "The header 'a' of the provider 'acme' cannot be sent.",
        ),
    ],
)
def test_a_bad_provider_table_is_explained(provider, message):
    with pytest.raises(UserError) as caught:
        check_model("acme/x", Settings(providers={"acme": provider}))
    assert caught.value.message == message


@pytest.mark.parametrize(
    ("protocol", "target", "header"),
    [
        ("chat", b"/api/v1/chat/completions", (b"authorization", b"Bearer made-up")),
        ("messages", b"/api/v1/messages", (b"x-api-key", b"made-up")),
        ("responses", b"/api/v1/responses", (b"authorization", b"Bearer made-up")),
    ],
)
async def test_a_custom_provider_needs_only_configuration(server, monkeypatch, protocol, target, header):
    monkeypatch.setenv("ACME_KEY", "made-up")
    acme = {"protocol": protocol, "base_url": f"http://{server.host}/api/v1", "key_env": "ACME_KEY"}
    acme |= {"headers": {"Anthropic-Version": "9"}, "body": {"seed": 1}}
    server.script(text_reply(protocol, "Hi"))
    assert (await ask(settings=Settings(providers={"acme": acme}), model="acme/x")).reply.text == "Hi"
    (head,) = server.heads
    assert (head.target, server.sent()["seed"], server.sent()["model"]) == (target, 1, "x")
    assert header in head.headers
    assert [value for name, value in head.headers if name == b"anthropic-version"] == [b"9"]


@pytest.mark.parametrize(("variable", "sent"), [("OPENAI_API_KEY", b"given"), ("OTHER_KEY", b"inherited")])
async def test_a_given_key_overrides_the_environment(server, monkeypatch, variable, sent):
    monkeypatch.setenv("OPENAI_API_KEY", "inherited")
    async with open_models(DEFAULTS, keys={variable: "given"}) as models:
        await models.reply(request())
    assert (b"authorization", b"Bearer " + sent) in server.heads[0].headers
    assert os.environ["OPENAI_API_KEY"] == "inherited"


def test_a_given_key_is_checked_like_an_environment_variable():
    check_model(MODEL, DEFAULTS, keys={"OPENAI_API_KEY": "given"})
    with pytest.raises(UserError, match="holds a line break"):
        check_model(MODEL, DEFAULTS, keys={"OPENAI_API_KEY": "sk-a\nb"})


def test_given_keys_are_secrets_by_the_same_rules_as_environment_variables(monkeypatch, tmp_path):
    monkeypatch.setenv("A_KEY", "inherited-1")
    keys = {"A_KEY": "given-key-1", "ACME": "given-key-2", "EDITOR": "not-secret", "SHORT_KEY": "x"}
    settings = Settings(providers={"acme": {"key_env": "ACME"}})
    found = set(known_secrets(tmp_path, [], settings, keys=keys))
    assert found & {"inherited-1", *keys.values()} == {"inherited-1", "given-key-1", "given-key-2"}


@pytest.mark.parametrize("name", PRESETS)
async def test_a_preset_sends_its_own_key_and_no_other(server, monkeypatch, name):
    variables = {preset.key_env for preset in PRESETS.values()} - {""}
    for variable in variables:
        monkeypatch.setenv(variable, f"made-up-{variable}")
    server.script(text_reply(PRESETS[name].protocol, "Hi"))
    assert (await ask(model=f"{name}/x")).reply.text == "Hi"
    sent = {variable for variable in variables if variable in str(server.heads[0].headers)}
    assert sent == {PRESETS[name].key_env} - {""}


@pytest.mark.parametrize(
    ("protocol", "limit", "default", "effort"),
    [
        ("chat", "max_tokens", None, {"reasoning_effort": "low"}),
        (
            "messages",
            "max_tokens",
            32_000,
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}},
        ),
        ("responses", "max_output_tokens", None, {"reasoning": {"effort": "low"}}),
    ],
)
async def test_settings_are_sent_only_when_set(server, protocol, limit, default, effort):
    server.script(text_reply(protocol, "Hi"))
    await ask(model=MODELS[protocol])
    plain = server.sent()
    assert plain.get(limit) == default
    assert not plain.keys() & {"temperature", *effort}
    tuned = Settings(request={"effort": "low", "temperature": 0, "output_max": 500})
    for budget, smaller in ((None, 500), (900, 500), (100, 100)):
        await ask(settings=tuned, model=MODELS[protocol], output_max=budget)
        assert server.sent() == plain | effort | {"temperature": 0, limit: smaller}


async def test_the_environments_proxy_is_used(server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://{server.host}")
    assert (await ask()).reply.text == "Hi"
    assert server.heads[0].target == f"http://{server.host}/v1/chat/completions".encode()
