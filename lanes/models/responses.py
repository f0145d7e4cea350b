"""Requests in OpenAI's Responses protocol. Nothing is stored on the server, so the log alone can replay."""

import re
from collections.abc import Sequence

import orjson

from lanes.models.assembly import Json
from lanes.models.dialect import Dialect, Encoded, Parameters, arguments_of, as_marked_part
from lanes.models.responses_stream import ResponsesAssembly
from oplog import Message, Prompt, Reply, ToolResult, storable

OUTPUT_TOKENS_MIN = 16
"""A lower limit is refused."""


class Responses(Dialect):
    path = "/responses"
    assembly = ResponsesAssembly
    call_id = re.compile(r".{1,64}")

    def fields(self, parameters: Parameters) -> Json:
        return {
            "model": parameters.name,
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            # A strict schema could have no optional arguments.
            "tools": [{"type": "function", **vars(tool), "strict": False} for tool in parameters.tools]
            or None,
            "reasoning": {"effort": parameters.effort} if parameters.effort else None,
            "temperature": parameters.temperature,
            "max_output_tokens": parameters.output_max and max(parameters.output_max, OUTPUT_TOKENS_MIN),
            "prompt_cache_key": parameters.cache_key,
        }

    def encode(self, message: Message) -> bytes:
        match message:
            case Prompt():
                return orjson.dumps({"role": "user", "content": storable(message.text)})
            case ToolResult():
                return orjson.dumps(
                    {"type": "function_call_output", "call_id": message.call, "output": message.text}
                )
            case Reply():
                return orjson.dumps(_items(message))[1:-1]

    def marked(self, data: bytes, mark: bytes) -> bytes:
        return as_marked_part(
            data, b"content" if data.startswith(b'{"role"') else b"output", b"input_text", mark
        )

    def conversation(self, system: str, system_mark: bytes, messages: Sequence[Encoded]) -> bytes:
        items = b",".join([message.data for message in messages if message.data])
        return b'"instructions":%b,"input":[%b]' % (orjson.dumps(system), items)


def _items(reply: Reply) -> list[Json]:
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply.text}]}
    plain: list[Json] = [*([said] if reply.text else []), *({"type": "function_call"} for _ in reply.calls)]
    calls = iter(reply.calls)
    items = []
    for item in _returnable((reply.native or {}).get("items", plain)):
        if item["type"] == "function_call":
            call = next(calls)
            item = item | {"call_id": call.id, "name": call.name, "arguments": arguments_of(call)}
        items.append(item)
    return items


def _returnable(items: list[Json]) -> list[Json]:
    """Reasoning is refused if it is only an ID or nothing follows it, and an item's ID without its reasoning."""
    while items and items[-1]["type"] == "reasoning":
        items = items[:-1]
    if all(
        item.get("encrypted_content") or item.get("content") for item in items if item["type"] == "reasoning"
    ):
        return items
    return [{key: item[key] for key in item if key != "id"} for item in items if item["type"] != "reasoning"]
