"""A scripted turn as a Chat Completions response, streamed or whole as the request asks."""

from typing import Any

import orjson

from .script import Position, Script

MODEL = "scripted"


def respond(script: Script, request: bytes) -> tuple[bytes, bytes]:
    """Returns the content type and the body."""
    asked = orjson.loads(request)
    message = _message(script, Position.of(asked["messages"]))
    finish = "tool_calls" if "tool_calls" in message else "stop"
    read, written = len(request) // 4, len(orjson.dumps(message)) // 4
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    if not asked.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return b"application/json", _envelope("chat.completion", choices=[choice], usage=usage)
    events = (
        _envelope("chat.completion.chunk", choices=[{"index": 0, "delta": message, "finish_reason": None}]),
        _envelope("chat.completion.chunk", choices=[{"index": 0, "delta": {}, "finish_reason": finish}]),
        _envelope("chat.completion.chunk", choices=[], usage=usage),
        b"[DONE]",
    )
    return b"text/event-stream", b"".join(b"data: %b\n\n" % event for event in events)


def _message(script: Script, at: Position) -> dict[str, Any]:
    calls = [
        {
            "index": index,
            "id": at.call_id(index),
            "type": "function",
            "function": {"name": call.tool, "arguments": orjson.dumps(call.arguments).decode()},
        }
        for index, call in enumerate(script.calls(at))
    ]
    if calls:
        return {"role": "assistant", "content": None, "tool_calls": calls}
    return {"role": "assistant", "content": "The values are up to date."}


def _envelope(kind: str, **fields: Any) -> bytes:
    return orjson.dumps({"id": "chatcmpl-0", "object": kind, "created": 0, "model": MODEL, **fields})
