"""The TypeScript Pi's messages as ours."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from oplog import Prompt, Reply, Text, ToolCall, ToolResult
from orchestrator.config.typescript_pi.shapes import Shape


@dataclass(frozen=True, eq=False)
class Failure:
    """A reply that came to nothing. It is shown, but no model is sent it."""

    text: str


Said = Prompt | Reply | ToolResult | Failure


class _Block(Shape):
    type: Text
    text: Text = ""
    thinking: Text = ""
    id: Text = ""
    name: Text = ""
    arguments: Any = Field(default_factory=dict)


def _as_blocks(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


Content = Annotated[tuple[_Block, ...], BeforeValidator(_as_blocks)]


class Message(Shape):
    """The fields of every role."""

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

    def translated(self, left_out: Counter[str]) -> Said | None:
        """`left_out` counts what has no counterpart here, by a noun for it."""
        match self.role:
            case "user" | "custom":
                return Prompt(text=self._text(left_out))
            case "assistant":
                return self._reply(left_out)
            case "toolResult":
                return ToolResult(
                    call=self.tool_call_id, text=self._text(left_out), error=bool(self.is_error)
                )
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

    def _reply(self, left_out: Counter[str]) -> Reply | Failure:
        text = self._text(left_out)
        calls = tuple(
            ToolCall(id=block.id, name=block.name, arguments=json.dumps(block.arguments))
            for block in self.content
            if block.type == "toolCall"
        )
        if self.stop_reason in ("error", "aborted"):
            return Failure(f"{self.error_message or self.stop_reason}{f', after: {text}' * bool(text)}")
        if not (text.strip() or calls):
            return Failure("The reply was empty.")
        return Reply(
            model=f"{self.provider}/{self.model}",
            text=text,
            reasoning="\n\n".join(block.thinking for block in self.content if block.thinking),
            calls=calls,
            stop="length" if self.stop_reason == "length" and not calls else "end",
        )

    def _users_command(self) -> str:
        lines = [
            f"I ran `{self.command}`. It printed:\n{self.output}"
            if self.output
            else f"I ran `{self.command}`.",
            self.truncated and "That is only part of its output.",
            "It was cancelled." if self.cancelled else self.exit_code and f"Its status was {self.exit_code}.",
        ]
        return "\n".join(line for line in lines if isinstance(line, str))
