"""A bare agent loop: ask, log, sync, act. It checks, isolates and merges nothing.

python bare_loop.py URL LOG JOBS PROMPT
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

# Where click and rich are installed, httpx would import them for its own command line.
sys.modules["httpx._main"] = None  # type: ignore[assignment]

import httpx  # noqa: E402
import trio  # noqa: E402

Message = dict[str, Any]
sync = getattr(os, "fdatasync", os.fsync)


class Log:
    """One sync serves every record that was waiting for it."""

    def __init__(self, path: str) -> None:
        self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._written = self._synced = 0

    async def append(self, messages: list[Message]) -> None:
        os.write(self._fd, json.dumps(messages).encode() + b"\n")
        self._written = mine = self._written + 1
        await trio.lowlevel.checkpoint()
        if self._synced < mine:
            sync(self._fd)
            self._synced = self._written


class Loop:
    def __init__(self, url: str, log: Log, jobs: int) -> None:
        self._url, self._log, self._slots = httpx.URL(f"{url}/chat/completions"), log, trio.Semaphore(jobs)
        self._tls = httpx.create_ssl_context()

    async def agent(self, prompt: str) -> None:
        history: list[Message] = [{"role": "user", "content": prompt}]
        # A connection each: a shared pool looks through all of its connections for every request.
        async with httpx.AsyncHTTPTransport(verify=self._tls) as transport:
            while True:
                history.append(reply := await self._ask(transport, history))
                await self._log.append(history[-2:])
                if "tool_calls" not in reply:
                    return
                (call,) = reply["tool_calls"]
                result = await self._perform(
                    call["function"]["name"], json.loads(call["function"]["arguments"])
                )
                history.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    async def _ask(self, transport: httpx.AsyncHTTPTransport, history: list[Message]) -> Message:
        request = httpx.Request("POST", self._url, json={"messages": history, "stream": True})
        response = await transport.handle_async_request(request)
        first_event = (await response.aread()).partition(b"\n")[0]
        return json.loads(first_event.removeprefix(b"data: "))["choices"][0]["delta"]

    async def _perform(self, tool: str, arguments: dict[str, Any]) -> str:
        if tool == "fanout":
            async with trio.open_nursery() as nursery:
                for task in arguments["tasks"]:
                    nursery.start_soon(self._lane, task)
            return "Done."
        file = Path(arguments["path"])
        if tool == "read":
            return file.read_text()
        (edit,) = arguments["edits"]
        with file.open("r+") as opened:
            edited = opened.read().replace(edit["oldText"], edit["newText"])
            opened.seek(0)
            opened.write(edited)
        return "Edited."

    async def _lane(self, task: str) -> None:
        async with self._slots:
            await self.agent(task)


if __name__ == "__main__":
    url, log, jobs, prompt = sys.argv[1:]
    trio.run(Loop(url, Log(log), int(jobs)).agent, prompt)
