"""The providers that need no configuration. Each is data over one of the three protocols."""

import re
from dataclasses import dataclass, field
from typing import Any

from oplog.providers import CacheKind, ProtocolName

OPENAI_MODEL = re.compile(r"(^|/)(gpt-\d|o\d)")


@dataclass(frozen=True, slots=True)
class Provider:
    """`ProviderSpec` describes the fields that a user may set."""

    protocol: ProtocolName
    base_url: str
    key_env: str = ""
    url_env: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    body: dict[str, Any] = field(default_factory=dict)
    cache: CacheKind | None = None
    output_field: str | None = None
    seller: str | None = ""
    """Its name in genai-prices. Empty to go by the model's name alone, and `None` if no list applies."""
    truncates: bool = False
    """Whether it cuts a prompt that is too long, and says nothing."""
    reply_filler: dict[str, Any] = field(default_factory=dict)
    call_filler: dict[str, Any] = field(default_factory=dict)
    """What it accepts in place of reasoning, on a reply and on its first call, where there is none to return."""


_OPENAI = "https://api.openai.com/v1"

PRESETS = {
    "anthropic": Provider(
        "messages", "https://api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", seller="anthropic"
    ),
    "openai": Provider("responses", _OPENAI, "OPENAI_API_KEY", "OPENAI_BASE_URL", seller="openai"),
    "openai-chat": Provider("chat", _OPENAI, "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "openrouter": Provider(
        "chat",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        "OPENROUTER_BASE_URL",
        seller="openrouter",
    ),
    "ollama": Provider(
        "chat",
        "http://localhost:11434/v1",
        url_env="OLLAMA_BASE_URL",
        cache="none",
        seller=None,
        truncates=True,
    ),
    "deepseek": Provider(
        "chat",
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        "DEEPSEEK_BASE_URL",
        cache="automatic",
        seller="deepseek",
        reply_filler={"reasoning_content": ""},
    ),
    "gemini": Provider(
        "chat",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        "GEMINI_BASE_URL",
        cache="automatic",
        seller="google",
        call_filler={"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}},
    ),
}
