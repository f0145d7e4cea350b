import subprocess
import sys
import weakref

import pytest
import trio

from lanes.models import check_model, open_models
from lanes.models.transcript import Transcripts
from oplog import History, Prompt, UserError
from tests.lanes.models.server import MODEL, ask, request

URL_FAULT = (
    "OPENAI_BASE_URL is not an http:// or https:// URL.",
    "Set it to the server's base URL, such as http://localhost:8080/v1.",
)


async def test_a_lane_keeps_one_connection_until_it_is_released(server):
    async def converse(lane):
        for _ in range(3):
            await models.reply(request(lane=lane))

    async with open_models() as models:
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
    transcripts = Transcripts(lambda message: encoded.append(message.text) or message.text.encode())
    trunk = History()
    for turn in range(2000):
        trunk = trunk.then(Prompt(text=str(turn)))
    for lane in "abc":
        assert transcripts.of(trunk.then(Prompt(text=lane)))[-2:] == [b"1999", lane.encode()]
    assert encoded == [*map(str, range(2000)), *"abc"]
    alive = weakref.ref(trunk)
    del trunk
    assert alive() is None


def test_slow_libraries_wait_for_the_first_request():
    code = "import sys, lanes.models; print('httpx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"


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
            "Use one of: openai-chat. For a Chat Completions server, "
            "set OPENAI_BASE_URL and use openai-chat/NAME.",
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
            (MODEL, {"OPENAI_BASE_URL": url}, *URL_FAULT)
            for url in ("localhost:8080", "http://", "http://a:port", "http://[", "http://a b")
        ),
    ],
)
def test_a_faulty_set_up_is_named(monkeypatch, name, environment, message, hint):
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    with pytest.raises(UserError) as caught:
        check_model(name)
    assert (caught.value.message, caught.value.hint) == (message, hint)


async def test_a_faulty_set_up_is_a_failure_once_lanes_run(server, monkeypatch, tmp_path):
    assert (await ask(model="acme/x")).detail.startswith("There is no provider 'acme'.")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    assert (await ask()).reply.text == "Hi"
    assert b"authorization" not in dict(server.heads[0].headers)
    monkeypatch.setenv("OPENAI_BASE_URL", f"https://{server.host}")
    assert "SSL_CERT_FILE or SSL_CERT_DIR is unusable" in (await ask()).detail
