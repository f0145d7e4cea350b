"""Requests in Anthropic's Messages protocol."""

import re
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

import orjson

from lanes.models.assembly import Json
from lanes.models.dialect import Dialect, Encoded, Parameters, arguments_of
from lanes.models.messages_stream import MessagesAssembly
from oplog import Message, Prompt, Reply, ToolResult, storable

VERSION = "2023-06-01"
"""The one that gateways and local servers know too."""


class Messages(Dialect):
    path = "/v1/messages"
    assembly = MessagesAssembly
    call_id = re.compile(r"[a-zA-Z0-9_-]+")
    needs_output_max = True

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": VERSION} | ({"x-api-key": key} if key else {})

    def fields(self, parameters: Parameters) -> Json:
        effort = parameters.effort
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in parameters.tools
        ]
        return {
            "model": parameters.name,
            "stream": True,
            "tools": tools or None,
            "thinking": {"type": "adaptive"} if effort else None,
            "output_config": {"effort": effort} if effort else None,
            "temperature": parameters.temperature,
            "max_tokens": parameters.output_max,
        }

    def encode(self, message: Message) -> bytes:
        match message:
            case Prompt():
                return orjson.dumps({"type": "text", "text": _never_blank(storable(message.text))})
            case ToolResult():
                block = {
                    "type": "tool_result",
                    "tool_use_id": message.call,
                    "content": _never_blank(message.text),
                }
                return orjson.dumps(block | ({"is_error": True} if message.error else {}))
            case Reply():
                return orjson.dumps(_blocks(message))[1:-1]

    def marked(self, data: bytes, mark: bytes) -> bytes:
        return b"%b,%b}" % (data[:-1], mark)

    def conversation(self, system: str, system_mark: bytes, messages: Sequence[Encoded]) -> bytes:
        # All the results of a turn go in one message, with any prompt that follows them.
        turns = b",".join(
            b'{"role":"%b","content":[%b]}'
            % (b"assistant" if is_reply else b"user", b",".join([message.data for message in run]))
            for is_reply, run in groupby(filter(attrgetter("data"), messages), attrgetter("is_reply"))
        )
        if not system.strip():
            return b'"messages":[%b]' % turns
        block = orjson.dumps({"type": "text", "text": system})
        return b'"system":[%b],"messages":[%b]' % (
            self.marked(block, system_mark) if system_mark else block,
            turns,
        )


def _blocks(reply: Reply) -> list[Json]:
    if not (reply.text.strip() or reply.calls):
        return []
    plain: list[Json] = [{"type": "text", "text": reply.text}, *({"type": "tool_use"} for _ in reply.calls)]
    calls = iter(reply.calls)
    blocks = []
    for block in (reply.native or {}).get("blocks", plain):
        if block["type"] == "tool_use":
            call = next(calls)
            # As the model wrote it: parsing would round a large number.
            blocks.append(
                block | {"id": call.id, "name": call.name, "input": orjson.Fragment(arguments_of(call))}
            )
        elif block["type"] != "text" or block["text"].strip():
            blocks.append(block)
    return blocks


def _never_blank(text: str) -> str:
    """A blank block is refused."""
    return text if text.strip() else "(empty)"
