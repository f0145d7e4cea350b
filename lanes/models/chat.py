"""This module encodes requests in the Chat Completions protocol."""

import re
from collections.abc import Sequence

import orjson

from lanes.models.chat_stream import ChatStreamParser
from lanes.models.presets import OPENAI_MODEL
from lanes.models.protocol import ApiProtocol, BodyOptions, EncodedMessage, mark_string_field, valid_arguments
from lanes.models.stream_parser import Json
from oplog import Message, Prompt, Reply, ToolCall, ToolResult, storable


class ChatCompletions(ApiProtocol):
    url_path = "/chat/completions"
    parser = ChatStreamParser
    valid_call_id = re.compile(r".+")

    def fields(self, options: BodyOptions) -> Json:
        # OpenAI's reasoning models reject `max_tokens`, and some other servers ignore `max_completion_tokens`.
        default_field = "max_completion_tokens" if OPENAI_MODEL.search(options.name) else "max_tokens"
        return {
            "model": options.name,
            "stream": True,
            "stream_options": {"include_usage": True},
            "tools": [{"type": "function", "function": vars(tool)} for tool in options.tools] or None,
            "reasoning_effort": options.effort,
            "temperature": options.temperature,
            self._provider.output_field or default_field: options.output_max,
            "prompt_cache_key": options.cache_key,
        }

    def encode(self, message: Message) -> bytes:
        match message:
            case Prompt():
                return orjson.dumps({"role": "user", "content": storable(message.text)})
            case ToolResult():
                return orjson.dumps({"role": "tool", "tool_call_id": message.call, "content": message.text})
            case Reply():
                return orjson.dumps(self._encode_reply(message))

    def add_cache_mark(self, data: bytes, mark: bytes) -> bytes:
        return mark_string_field(data, b"content", b"text", mark)

    def conversation(self, system: str, system_mark: bytes, messages: Sequence[EncodedMessage]) -> bytes:
        first = orjson.dumps({"role": "system", "content": system})
        first = self.add_cache_mark(first, system_mark) if system_mark else first
        return b'"messages":[%b]' % b",".join([first, *(message.data for message in messages)])

    def _encode_reply(self, reply: Reply) -> Json:
        native = reply.native or {}
        message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
        message |= self._provider.reply_placeholder
        if "reasoning_field" in native:
            message[native["reasoning_field"]] = reply.reasoning
        if "reasoning_details" in native:
            message["reasoning_details"] = native["reasoning_details"]
        if reply.calls:
            extras = native.get("call_extras") or {reply.calls[0].id: self._provider.call_placeholder}
            message["tool_calls"] = [extras.get(call.id, {}) | _encode_call(call) for call in reply.calls]
        return message


def _encode_call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": valid_arguments(call)}
    return {"id": call.id, "type": "function", "function": function}
