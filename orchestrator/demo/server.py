"""This server puts a scripted model behind a real Chat Completions endpoint on loopback."""

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import orjson

ScriptedCall = Mapping[str, Any]
"""A scripted tool call has the form `{"tool": NAME, **arguments}`."""


@dataclass(frozen=True)
class Fault:
    status: int
    message: str = "A scripted fault."


Turn = str | Sequence[ScriptedCall] | Fault

_ASSIGNMENT = re.compile(r"^You are now lane (\S+?)(?:, not the planner|\. )", re.MULTILINE)


@dataclass(frozen=True)
class ScriptRequest:
    """A script is given the request's body, and the lane and turn that the request belongs to."""

    lane: str
    turn: int
    """The lane has had this many replies before."""
    body: dict[str, Any]

    @classmethod
    def of(cls, body: dict[str, Any]) -> "ScriptRequest":
        lane, turn = "parent", 0
        for message in body["messages"]:
            if message["role"] == "assistant":
                turn += 1
            elif message["role"] == "user" and (assigned := _ASSIGNMENT.search(message["content"])):
                lane, turn = assigned[1], 0
        return cls(lane, turn, body)

    @property
    def last(self) -> str:
        return str(self.body["messages"][-1]["content"])


@contextmanager
def serving(script: Callable[[ScriptRequest], Turn]) -> Iterator[str]:
    """Serve `script`, and yield the base URL. The script is called once for each request, on that request's thread."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError, orjson.JSONDecodeError):  # The client was stopped or killed.
                super().handle()

        def do_POST(self) -> None:
            data = self.rfile.read(int(self.headers["Content-Length"]))
            turn = script(request := ScriptRequest.of(orjson.loads(data)))
            if isinstance(turn, Fault):
                status, kind = turn.status, "application/json"
                body = orjson.dumps({"error": {"message": turn.message}})
            else:
                status, kind, body = 200, "text/event-stream", _stream(request, turn, len(data))
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _stream(request: ScriptRequest, turn: str | Sequence[ScriptedCall], request_bytes: int) -> bytes:
    if isinstance(turn, str):
        deltas: list[dict[str, Any]] = [{"content": word} for word in re.findall(r"\s*\S+", turn)]
    else:
        deltas = [{"tool_calls": [_call(request, index, call)]} for index, call in enumerate(turn)]
    chunks: list[dict[str, Any]] = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    finish = "stop" if isinstance(turn, str) else "tool_calls"
    usage = {"prompt_tokens": request_bytes // 4, "completion_tokens": len(orjson.dumps(deltas)) // 4}
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    chunks.append({"choices": [], "usage": usage})
    return b"".join(b"data: %b\n\n" % data for data in (*map(orjson.dumps, chunks), b"[DONE]"))


def _call(request: ScriptRequest, index: int, call: ScriptedCall) -> dict[str, Any]:
    arguments = orjson.dumps({key: value for key, value in call.items() if key != "tool"}).decode()
    call_id = f"call_{request.lane}_{request.turn}_{index}"
    function = {"name": call["tool"], "arguments": arguments}
    return {"index": index, "id": call_id, "type": "function", "function": function}
