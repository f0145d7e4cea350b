"""This module translates the TypeScript Pi's messages into ours."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from oplog import Prompt, Reply, Text, ToolCall, ToolResult
from orchestrator.config.typescript_pi.schema import CamelCaseValue


@dataclass(frozen=True, eq=False)
class FailedReply:
    """A reply that failed, was aborted or was empty is shown to the user, but never sent to a model."""

    text: str


ImportedMessage = Prompt | Reply | ToolResult | FailedReply


class _Block(CamelCaseValue):
    type: Text
    text: Text = ""
    thinking: Text = ""
    id: Text = ""
    name: Text = ""
    arguments: Any = Field(default_factory=dict)


def _as_blocks(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


Content = Annotated[tuple[_Block, ...], BeforeValidator(_as_blocks)]


class FileMessage(CamelCaseValue):
    """This class has the fields of every role, so most are unused in any one message."""

    role: Text
    content: Content = ()
    provider: Text = ""
    model: Text = ""
    stop_reason: Text = "stop"
    error_message: Text | None = None
    tool_call_id: Text = ""
    is_error: bool | None = None
    command: Text = ""
    output: Text = ""
    exit_code: int | None = None
    cancelled: bool | None = None
    truncated: bool | None = None
    exclude_from_context: bool | None = None

    def translated(self, left_out: Counter[str]) -> ImportedMessage | None:
        """Translate the message. Whatever has no counterpart here is counted in `left_out`, under a noun for it."""
        match self.role:
            case "user" | "custom":
                return Prompt(text=self._text(left_out))
            case "assistant":
                return self._reply(left_out)
            case "toolResult":
                text = self._text(left_out)
                return ToolResult(call=self.tool_call_id, text=text, error=bool(self.is_error))
            case "bashExecution" if self.exclude_from_context:
                left_out["private !! command"] += 1
            case "bashExecution":
                return Prompt(text=self._users_command())
            case role if role != "system":
                left_out[f"{role!r} message"] += 1
        return None

    def _text(self, left_out: Counter[str]) -> str:
        parts = []
        for block in self.content:
            if block.type == "text":
                parts.append(block.text)
            elif block.type not in ("thinking", "toolCall"):
                left_out[noun := "image" if block.type == "image" else f"{block.type!r} block"] += 1
                parts.append(f"[{noun} left out]")
        return "\n".join(parts)

    def _reply(self, left_out: Counter[str]) -> Reply | FailedReply:
        text = self._text(left_out)
        calls = tuple(
            ToolCall(id=block.id, name=block.name, arguments=json.dumps(block.arguments))
            for block in self.content
            if block.type == "toolCall"
        )
        if self.stop_reason in ("error", "aborted"):
            reason = self.error_message or self.stop_reason
            return FailedReply(f"{reason}, after: {text}" if text else reason)
        if not (text.strip() or calls):
            return FailedReply("The reply was empty.")
        return Reply(
            model=f"{self.provider}/{self.model}",
            text=text,
            reasoning="\n\n".join(block.thinking for block in self.content if block.thinking),
            calls=calls,
            stop="length" if self.stop_reason == "length" and not calls else "end",
        )

    def _users_command(self) -> str:
        text = f"I ran `{self.command}`."
        if self.output:
            text += f" It printed:\n{self.output}"
        if self.truncated:
            text += "\nThat is only part of its output."
        if self.cancelled:
            return f"{text}\nIt was cancelled."
        return f"{text}\nIts status was {self.exit_code}." if self.exit_code else text
