"""This module encodes requests in OpenAI's Responses protocol. The server stores nothing, so replay needs only the log."""

import re
from collections.abc import Sequence

import orjson

from lanes.models.protocol import ApiProtocol, BodyOptions, EncodedMessage, mark_string_field, valid_arguments
from lanes.models.responses_stream import ResponsesStreamParser
from lanes.models.stream_parser import Json
from oplog import Message, Prompt, Reply, ToolResult, storable

OUTPUT_TOKENS_MIN = 16
"""The API rejects a lower output limit."""


class Responses(ApiProtocol):
    url_path = "/responses"
    parser = ResponsesStreamParser
    valid_call_id = re.compile(r".{1,64}")

    def fields(self, options: BodyOptions) -> Json:
        # Tools are not strict, because a strict schema cannot have optional arguments.
        tools = [{"type": "function", **vars(tool), "strict": False} for tool in options.tools]
        return {
            "model": options.name,
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "tools": tools or None,
            "reasoning": {"effort": options.effort} if options.effort else None,
            "temperature": options.temperature,
            "max_output_tokens": options.output_max and max(options.output_max, OUTPUT_TOKENS_MIN),
            "prompt_cache_key": options.cache_key,
        }

    def encode(self, message: Message) -> bytes:
        match message:
            case Prompt():
                return orjson.dumps({"role": "user", "content": storable(message.text)})
            case ToolResult():
                item = {"type": "function_call_output", "call_id": message.call, "output": message.text}
                return orjson.dumps(item)
            case Reply():
                return orjson.dumps(_items(message))[1:-1]

    def add_cache_mark(self, data: bytes, mark: bytes) -> bytes:
        field = b"content" if data.startswith(b'{"role"') else b"output"
        return mark_string_field(data, field, b"input_text", mark)

    def conversation(self, system: str, system_mark: bytes, messages: Sequence[EncodedMessage]) -> bytes:
        items = b",".join([message.data for message in messages if message.data])
        return b'"instructions":%b,"input":[%b]' % (orjson.dumps(system), items)


def _items(reply: Reply) -> list[Json]:
    plain: list[Json] = [{"type": "function_call"} for _ in reply.calls]
    if reply.text:
        content = [{"type": "output_text", "text": reply.text}]
        plain.insert(0, {"type": "message", "role": "assistant", "content": content})
    calls = iter(reply.calls)
    items = []
    for item in _acceptable_items((reply.native or {}).get("items", plain)):
        if item["type"] == "function_call":
            call = next(calls)
            item = item | {"call_id": call.id, "name": call.name, "arguments": valid_arguments(call)}
        items.append(item)
    return items


def _acceptable_items(items: list[Json]) -> list[Json]:
    """Drop what the API rejects: reasoning that comes last or has no content, and IDs whose reasoning is dropped."""
    while items and items[-1]["type"] == "reasoning":
        items = items[:-1]
    reasoning = (item for item in items if item["type"] == "reasoning")
    if all(item.get("encrypted_content") or item.get("content") for item in reasoning):
        return items
    return [{key: item[key] for key in item if key != "id"} for item in items if item["type"] != "reasoning"]
