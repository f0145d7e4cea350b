"""Requests in the Chat Completions protocol."""

import re
from collections.abc import Sequence

import orjson

from lanes.models.assembly import Json
from lanes.models.chat_stream import ChatAssembly
from lanes.models.dialect import Dialect, Encoded, Parameters, arguments_of, as_marked_part
from lanes.models.presets import OPENAI_MODEL
from oplog import Message, Prompt, Reply, ToolCall, ToolResult, storable


class ChatCompletions(Dialect):
    path = "/chat/completions"
    assembly = ChatAssembly
    call_id = re.compile(r".+")

    def fields(self, parameters: Parameters) -> Json:
        # OpenAI's reasoning models refuse the old name, and some other servers ignore the new one.
        usual_field = "max_completion_tokens" if OPENAI_MODEL.search(parameters.name) else "max_tokens"
        return {
            "model": parameters.name,
            "stream": True,
            "stream_options": {"include_usage": True},
            "tools": [{"type": "function", "function": vars(tool)} for tool in parameters.tools] or None,
            "reasoning_effort": parameters.effort,
            "temperature": parameters.temperature,
            self._provider.output_field or usual_field: parameters.output_max,
            "prompt_cache_key": parameters.cache_key,
        }

    def encode(self, message: Message) -> bytes:
        match message:
            case Prompt():
                return orjson.dumps({"role": "user", "content": storable(message.text)})
            case ToolResult():
                return orjson.dumps({"role": "tool", "tool_call_id": message.call, "content": message.text})
            case Reply():
                return orjson.dumps(self._assistant(message))

    def marked(self, data: bytes, mark: bytes) -> bytes:
        return as_marked_part(data, b"content", b"text", mark)

    def conversation(self, system: str, system_mark: bytes, messages: Sequence[Encoded]) -> bytes:
        first = orjson.dumps({"role": "system", "content": system})
        first = self.marked(first, system_mark) if system_mark else first
        return b'"messages":[%b]' % b",".join([first, *(message.data for message in messages)])

    def _assistant(self, reply: Reply) -> Json:
        native = reply.native or {}
        message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
        message |= self._provider.reply_filler
        if "reasoning_field" in native:
            message[native["reasoning_field"]] = reply.reasoning
        if "reasoning_details" in native:
            message["reasoning_details"] = native["reasoning_details"]
        if reply.calls:
            extras = native.get("call_extras") or {reply.calls[0].id: self._provider.call_filler}
            message["tool_calls"] = [extras.get(call.id, {}) | _call(call) for call in reply.calls]
        return message


def _call(call: ToolCall) -> Json:
    return {
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": arguments_of(call)},
    }
