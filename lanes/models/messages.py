"""This module encodes requests in Anthropic's Messages protocol."""

import re
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

import orjson

from lanes.models.messages_stream import MessagesStreamParser
from lanes.models.protocol import ApiProtocol, BodyOptions, EncodedMessage, valid_arguments
from lanes.models.stream_parser import Json
from oplog import Message, Prompt, Reply, ToolResult, storable

VERSION = "2023-06-01"
"""Gateways and local servers also accept this API version."""


class Messages(ApiProtocol):
    url_path = "/v1/messages"
    parser = MessagesStreamParser
    valid_call_id = re.compile(r"[a-zA-Z0-9_-]+")
    needs_output_max = True

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": VERSION} | ({"x-api-key": key} if key else {})

    def fields(self, options: BodyOptions) -> Json:
        effort = options.effort
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in options.tools
        ]
        return {
            "model": options.name,
            "stream": True,
            "tools": tools or None,
            "thinking": {"type": "adaptive"} if effort else None,
            "output_config": {"effort": effort} if effort else None,
            "temperature": options.temperature,
            "max_tokens": options.output_max,
        }

    def encode(self, message: Message) -> bytes:
        match message:
            case Prompt():
                return orjson.dumps({"type": "text", "text": _never_blank(storable(message.text))})
            case ToolResult():
                content = _never_blank(message.text)
                block = {"type": "tool_result", "tool_use_id": message.call, "content": content}
                return orjson.dumps(block | ({"is_error": True} if message.error else {}))
            case Reply():
                return orjson.dumps(_blocks(message))[1:-1]

    def add_cache_mark(self, data: bytes, mark: bytes) -> bytes:
        return b"%b,%b}" % (data[:-1], mark)

    def conversation(self, system: str, system_mark: bytes, messages: Sequence[EncodedMessage]) -> bytes:
        # All the tool results of a turn go in one message, with any prompt that follows them.
        turns = b",".join(
            b'{"role":"%b","content":[%b]}'
            % (b"assistant" if is_reply else b"user", b",".join([message.data for message in run]))
            for is_reply, run in groupby(filter(attrgetter("data"), messages), attrgetter("is_reply"))
        )
        if not system.strip():
            return b'"messages":[%b]' % turns
        block = orjson.dumps({"type": "text", "text": system})
        if system_mark:
            block = self.add_cache_mark(block, system_mark)
        return b'"system":[%b],"messages":[%b]' % (block, turns)


def _blocks(reply: Reply) -> list[Json]:
    if not (reply.text.strip() or reply.calls):
        return []
    plain: list[Json] = [{"type": "text", "text": reply.text}, *({"type": "tool_use"} for _ in reply.calls)]
    calls = iter(reply.calls)
    blocks = []
    for block in (reply.native or {}).get("blocks", plain):
        if block["type"] == "tool_use":
            call = next(calls)
            # The arguments are inserted as the model wrote them, because parsing would round a large number.
            arguments = orjson.Fragment(valid_arguments(call))
            blocks.append(block | {"id": call.id, "name": call.name, "input": arguments})
        elif block["type"] != "text" or block["text"].strip():
            blocks.append(block)
    return blocks


def _never_blank(text: str) -> str:
    """The API rejects a block whose text is blank."""
    return text if text.strip() else "(empty)"
