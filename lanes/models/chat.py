"""Requests in the Chat Completions protocol."""

from collections.abc import Sequence
from typing import Any

import orjson

from lanes.models.chat_stream import ChatAssembly, is_json_object
from lanes.models.interface import Request
from oplog import Message, Preamble, Prompt, Reply, ToolCall, ToolResult, storable


class ChatCompletions:
    path = "/chat/completions"

    def headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def encode(self, message: Message, model: str) -> bytes:
        match message:
            case Prompt():
                return orjson.dumps({"role": "user", "content": storable(message.text)})
            case ToolResult():
                content = storable(message.text)
                return orjson.dumps({"role": "tool", "tool_call_id": message.call, "content": content})
            case Reply():
                return orjson.dumps(_assistant(message, model))

    def body(self, name: str, preamble: Preamble, messages: Sequence[bytes]) -> bytes:
        fields: dict[str, Any] = {"model": name, "stream": True, "stream_options": {"include_usage": True}}
        if preamble.tools:
            fields["tools"] = [{"type": "function", "function": vars(tool)} for tool in preamble.tools]
        system = orjson.dumps({"role": "system", "content": storable(preamble.system)})
        # The messages come last, so that lanes of one parent differ only at the end of their requests.
        return b'%b,"messages":[%b]}' % (orjson.dumps(fields)[:-1], b",".join([system, *messages]))

    def assembly(self, request: Request, *, turn: int, sent_bytes: int) -> ChatAssembly:
        return ChatAssembly(request, turn=turn, sent_bytes=sent_bytes)


def _assistant(reply: Reply, model: str) -> dict[str, Any]:
    native = reply.native if reply.native and reply.model == model else {}
    message: dict[str, Any] = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
    if "reasoning_field" in native:
        message[native["reasoning_field"]] = reply.reasoning
    if "reasoning_details" in native:
        message["reasoning_details"] = native["reasoning_details"]
    if reply.calls:
        extras = native.get("call_extras", {})
        message["tool_calls"] = [extras.get(call.id, {}) | _call(call) for call in reply.calls]
    return message


def _call(call: ToolCall) -> dict[str, Any]:
    arguments = call.arguments
    if not is_json_object(arguments):
        # Servers that fill a chat template parse past calls, and would refuse every later request.
        arguments = orjson.dumps({"invalid_json": arguments}).decode()
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
