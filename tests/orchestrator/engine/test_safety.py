"""Secrets, modes and trust. Every secret here is made up."""

import json

import pytest

from lanes.files.redaction import PLACEHOLDER, Redactor, known_secrets
from orchestrator import Observer, Pi, UserError
from tests.script import bash, cli, cli_json, edit, fanout, lane, read, write

TOKEN = "ghp_" + "a1" * 18
KEY_LINE = "MIIEvQ" + "Ab9+" * 14
PRIVATE_KEY = f"-----BEGIN PRIVATE KEY-----\n{KEY_LINE}\n{KEY_LINE}\n-----END PRIVATE KEY-----\n"
UNCONFINED = {"confined": False}


class User(Observer):
    def __init__(self, answer):
        self.answer, self.asked, self.notices = answer, [], []

    async def confirm(self, action):
        self.asked.append(action)
        return self.answer

    def on_notice(self, text):
        self.notices.append(text)


async def test_secrets_reach_neither_the_model_nor_the_log(repo, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-provider-key\n")
    secrets = ["made-up-provider-key", "hunter2-made-up", "url-pass-123", TOKEN, KEY_LINE]
    repo.commit(
        {
            ".gitignore": ".env\nconf",
            "app/code": "",
            "key.txt": PRIVATE_KEY,
        }
    )
    repo.write(
        {
            "app/.env": 'export DB_PASSWORD="hunter2-made-up"\r\nURL=pg://u:url-pass-123@localhost\nPGPASSWORD=postgres',
            "app/conf": "\n".join([*secrets[:4], "localhost postgres"]),
        }
    )
    looks = [
        read("app/conf"),
        read("key.txt", offset=3),
        bash("cat app/conf key.txt; seq 9999"),
        edit("key.txt", KEY_LINE[:-9] + "?", ""),
    ]
    model.set(parent=[[*looks, fanout("a", check="cat app/conf")]])
    pi = Pi(repo.root)
    await pi.fanout("Look.")
    heard = [
        message
        for asked in model.asked
        for message in asked.body["messages"]
        if message["role"] != "assistant"
    ]
    stored = "".join(path.read_text() for path in pi.project.store.directory.rglob("*") if path.is_file())
    assert [secret for secret in secrets if secret in json.dumps(heard) + stored] == []
    assert model.results()[0].endswith(f"{PLACEHOLDER}\nlocalhost postgres")


async def test_a_file_that_holds_a_secret_is_never_corrupted(repo, model):
    repo.commit({"conf": f"token = {TOKEN}\ndebug = 0\n"})
    shown = f"token = {PLACEHOLDER}\n"
    attempts = [
        write("conf", shown),
        write("copy", shown),
        edit("conf", shown, "x"),
        edit("conf", "0", shown),
        bash(f"echo '{shown}' > conf"),
    ]
    model.set(parent=[[*attempts, edit("conf", "debug = 0", "debug = 1")]])
    await Pi(repo.root).run("Go.")
    assert ["stands for a secret" in said for said in model.results()] == [True] * 5 + [False]
    assert repo.files() == {"conf": f"token = {TOKEN}\ndebug = 1\n"}


@pytest.mark.parametrize(
    "text",
    ["task-runner-with-a-long-name-2", "sk-learn-is-a-library-for-python", "-----BEGIN PRIVATE KEY-----"],
)
def test_ordinary_text_is_not_redacted(text):
    assert Redactor()(text) == text


def test_a_secret_files_passwords_are_withheld_and_its_ordinary_values_are_not(tmp_path):
    ordinary = {
        "JWT_TOKEN_HEADER": "Authorization",
        "KEYCLOAK_REALM": "Customers-1",
        "MODEL": "gpt-4o-mini-2024-07-18",
    }
    secret = {
        "DB_PASSWORD": "made up pass phrase 77",
        "THING": "9f8e7d6c5b4a39281706",
        "apiKey": "MadeUpValue",
    }
    (tmp_path / ".env").write_text(
        "".join(f"{name}={value}  # note\r\n" for name, value in (ordinary | secret).items())
    )
    redact = Redactor(known_secrets(tmp_path, []))
    assert [redact(value) for value in (*ordinary.values(), *secret.values())] == [
        *ordinary.values(),
        *[PLACEHOLDER] * 3,
    ]


async def test_a_missing_file_is_not_blamed_on_the_network(repo, model):
    model.set(parent=[bash("echo FileNotFoundError ModuleNotFoundError; false")])
    await Pi(repo.root).run("Go.")
    assert "--allow" not in model.results()[0]


async def test_an_exposed_secret_file_can_be_read(repo, model):
    repo.commit({".gitignore": ".env"})
    repo.write({".env": "DEBUG=1"})
    model.set(parent=[read(".env")])
    await Pi(repo.root).run("Go.")
    assert "--expose" in model.results()[0]
    await Pi(repo.root, sandbox={"expose": [".env"]}).run("Go.")
    assert model.results() == ["DEBUG=1"]


async def test_read_only_mode_changes_nothing(repo, model):
    model.set(parent=[[write("a", ""), bash("echo seen; touch b")]])
    await Pi(repo.root, mode="read-only").run("Go.")
    assert model.results()[1].startswith("seen\n[Rolled back: This job is read-only")
    assert repo.files() == {}


@pytest.mark.parametrize(
    ("settings", "answer", "questions", "made"),
    [
        ({}, False, 0, True),
        ({"mode": "confirm"}, False, 1, False),
        ({"mode": "confirm"}, True, 2, True),
        ({"sandbox": UNCONFINED}, False, 1, False),
        ({"sandbox": UNCONFINED}, True, 1, True),
        ({"sandbox": UNCONFINED, "mode": "auto"}, False, 0, True),
        ({"sandbox": UNCONFINED, "mode": "read-only"}, True, 0, False),
    ],
)
async def test_the_mode_and_the_sandbox_decide_what_is_confirmed(
    repo, model, settings, answer, questions, made
):
    model.set(parent=[bash("touch a")])
    user = User(answer)
    await Pi(repo.root, observer=user, check="true", **settings).run("Go.")
    assert (len(user.asked), "a" in repo.files()) == (questions, made)


@pytest.mark.parametrize("planned", [{"run": "touch {marker}"}, {"check": "touch {marker}"}])
async def test_a_plan_from_the_model_cannot_run_an_unconfirmed_command(repo, model, tmp_path, planned):
    marker = tmp_path / "marker"
    model.set(
        parent=[fanout(lane("a", **{key: value.format(marker=marker) for key, value in planned.items()}))]
    )
    with pytest.raises(UserError, match="not confirmed"):
        await Pi(repo.root, sandbox=UNCONFINED).fanout("Go.")
    assert not marker.exists()
    assert (await Pi(repo.root, mode="auto").replay()).status == "done"
    assert marker.exists()


def test_a_projects_settings_count_only_while_they_are_trusted(repo, model):
    def check_used():
        done = cli(repo.root, "run", "Go.", "--json")
        return bool(json.loads(done.stdout)["check"]), " trust`" in done.stderr

    repo.commit({".pi/lanes/config.toml": 'check = "true"'})
    assert check_used() == (False, True)
    cli(repo.root, "trust", status=2)
    cli(repo.root, "trust", "--yes")
    assert check_used() == (True, False)
    repo.write({".pi/lanes/tools/new.yaml": ""})
    assert check_used() == (False, True)


def test_a_mistake_in_a_config_file_names_the_file_the_key_and_the_nearest(repo, model, home):
    (config := home / ".pi/lanes/config.toml").parent.mkdir(parents=True)
    config.write_text("[sandbox]\nallow_host = []")
    said = cli(repo.root, "run", "Go.", status=2).stderr
    assert (
        said
        == f"error: {config}: there is no setting 'sandbox.allow_host'.\nThe nearest is 'sandbox.allow_hosts'.\n"
    )
    config.write_bytes(b"\xef\xbb\xbfapply = false\r\n")
    model.set(parent=[write("a", "")])
    assert not cli_json(repo.root, "run", "Go.")["applied"]
