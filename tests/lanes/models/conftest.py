from functools import partial

import pytest
import trio
import trio.testing

from lanes.models.presets import PRESETS
from tests.lanes.models.server import Server


@pytest.fixture(autouse=True)
def _no_real_provider(home, monkeypatch):
    for preset in PRESETS.values():
        monkeypatch.delenv(preset.url_env, raising=False)
        monkeypatch.delenv(preset.key_env, raising=False)


@pytest.fixture
async def server(nursery, monkeypatch, _no_real_provider):
    server = Server()
    (listener,) = await nursery.start(partial(trio.serve_tcp, server.serve, 0, host="127.0.0.1"))
    server.host = f"127.0.0.1:{listener.socket.getsockname()[1]}"
    for preset in PRESETS.values():
        monkeypatch.setenv(preset.url_env, f"http://{server.host}/v1")
    return server


@pytest.fixture
def clock():
    """Time passes only while every task waits and the sockets are quiet."""
    return trio.testing.MockClock(autojump_threshold=0.004)
