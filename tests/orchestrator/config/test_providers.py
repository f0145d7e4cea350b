"""These tests read providers from the TypeScript Pi's `models.json`."""

import json

import pytest

from lanes.models.providers import find_endpoint
from oplog import Settings, UserError
from oplog.providers import ModelSpec, Price
from orchestrator import Pi
from orchestrator.config.providers import providers, remarks, stored_keys
from tests.orchestrator.upkeep.test_importing import imported, log_text, reply, user

TOKEN = "ghp_" + "Zq7" * 12

LOCAL = {"baseUrl": "http://127.0.0.1:1/v1", "api": "openai-completions"}


@pytest.fixture
def models_json(home):
    path = home / ".pi" / "agent" / "models.json"
    path.parent.mkdir(parents=True)
    return path


def settings_from(models_json, **entries):
    models_json.write_text(json.dumps({"providers": entries}))
    found, models = providers()
    return Settings(providers=found, models=models)


def test_a_provider_and_its_models_are_taken_over_without_their_secrets(models_json):
    cost = {"input": 1, "output": 2, "cacheRead": 0.1, "cacheWrite": 0}
    entry = LOCAL | {
        "apiKey": "Zq7-literal",
        "headers": {"X-Title": "$$5", "X-Portal-Key": "Zq7", "X-Route": TOKEN, "X-Team": "$HOME"},
        "models": [{"id": "a/b", "contextWindow": 9000, "maxTokens": 100, "cost": cost}],
        "modelOverrides": {"a/b": {"cost": {"output": 3}}},
    }
    settings = settings_from(models_json, proxy=entry)
    endpoint = find_endpoint("proxy/a/b", settings, keys=stored_keys())
    assert endpoint.url.geturl() == "http://127.0.0.1:1/v1/chat/completions"
    assert endpoint.headers == {"authorization": "Bearer Zq7-literal", "x-title": "$5"}
    price = Price(input=1, output=3, cache_read=0.1, cache_write=0)
    assert settings.models == {"proxy/a/b": ModelSpec(window=9000, output_max=100, price=price)}
    assert len(remarks()) == 3 and "Zq7" not in settings.model_dump_json() + str(remarks())


def test_each_provider_gets_its_own_key_however_it_is_given(models_json, monkeypatch):
    monkeypatch.setenv("MINE", "from-env")
    given = {"a-b": "$MINE", "a_b": "x${MINE}$$", "A-B": "MINE!", "old": "MINE"}
    entries = {name: LOCAL | {"apiKey": key} for name, key in given.items()}
    entries["header"] = LOCAL | {"headers": {"Authorization": "Bearer t-$MINE"}}
    settings = settings_from(models_json, **entries)
    keys = [find_endpoint(f"{name}/m", settings, keys=stored_keys()).key for name in entries]
    assert keys == ["from-env", "xfrom-env$", "MINE!", "from-env", "t-from-env"]


def test_an_entry_that_cannot_be_used_harms_no_other(models_json, home):
    settings = settings_from(
        models_json,
        vertex=LOCAL | {"api": "google-vertex"},
        groq={"apiKey": "k"},
        login=LOCAL | {"baseUrl": "http://me:Zq7@127.0.0.1:1"},
        broken=LOCAL | {"models": [{"id": "m", "maxTokens": "Zq7"}]},
        vault=LOCAL | {"apiKey": f"!touch {home}/ran"},
        mixed=LOCAL | {"models": [{"id": "n", "api": "anthropic-messages"}, {"id": "m"}]},
    )
    protocols = {name: spec.protocol for name, spec in settings.providers.items()}
    assert protocols == {"vault": "chat", "mixed": "chat", "mixed-2": "messages"}
    assert set(settings.models) == {"mixed/m", "mixed-2/n"}
    assert len(remarks()) == 6 and "Zq7" not in str(remarks())
    with pytest.raises(UserError, match="PI_VAULT_API_KEY is not set"):
        find_endpoint("vault/m", settings, keys=stored_keys())
    assert not (home / "ran").exists()


def test_the_file_may_be_absent_commented_or_damaged(models_json):
    assert (providers(), remarks()) == (({}, {}), [])
    models_json.write_text('{"providers": { // mine\n"anthropic": {"baseUrl": "http://127.0.0.1:1"},\n}}')
    assert providers()[0]["anthropic"].base_url == "http://127.0.0.1:1"
    models_json.write_text("// mine\n{")
    assert providers() == ({}, {}) and "line 2" in remarks()[0]


async def test_an_import_goes_on_with_its_own_provider(repo, model, models_json, monkeypatch):
    monkeypatch.delenv("PI_MODEL")
    settings_from(models_json, proxy=LOCAL | {"baseUrl": model.url, "apiKey": "Zq7-literal"})
    assert (await imported(repo, user("My key is Zq7-literal"), reply("b"))).model == "proxy/m"
    assert (await Pi(repo.root).run("More.", keep_history=True)).status == "done"
    assert model.asked[0].body["model"] == "m" and "Zq7" not in log_text(repo)
