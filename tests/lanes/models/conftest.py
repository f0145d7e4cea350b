from functools import partial

import pytest
import trio

from tests.lanes.models.server import Server


@pytest.fixture
async def server(nursery, monkeypatch):
    server = Server()
    (listener,) = await nursery.start(partial(trio.serve_tcp, server.serve, 0, host="127.0.0.1"))
    server.host = f"127.0.0.1:{listener.socket.getsockname()[1]}"
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://{server.host}/v1")
    return server
