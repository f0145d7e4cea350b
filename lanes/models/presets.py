"""These providers are built in and need no configuration. Each uses one of the three protocols."""

import re
from dataclasses import dataclass, field
from typing import Any

from oplog import CacheKind, ProtocolName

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
    catalogue_id: str | None = ""
    """genai-prices knows the provider by this ID. With "" models are found by name alone, and with `None` not at all."""
    truncates: bool = False
    """This is true if the server silently truncates a prompt that is too long."""
    reply_placeholder: dict[str, Any] = field(default_factory=dict)
    call_placeholder: dict[str, Any] = field(default_factory=dict)
    """If a past reply has no reasoning to send back, the placeholder fields go on the reply and its first call."""


_ANTHROPIC = "https://api.anthropic.com"
_OPENAI = "https://api.openai.com/v1"
_OPENROUTER = "https://openrouter.ai/api/v1"
_OLLAMA = "http://localhost:11434/v1"
_SKIP_SIGNATURE_CHECK = "skip_thought_signature_validator"

PRESETS = {
    "anthropic": Provider(
        "messages", _ANTHROPIC, "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", catalogue_id="anthropic"
    ),
    "openai": Provider("responses", _OPENAI, "OPENAI_API_KEY", "OPENAI_BASE_URL", catalogue_id="openai"),
    "openai-chat": Provider("chat", _OPENAI, "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "openrouter": Provider(
        "chat", _OPENROUTER, "OPENROUTER_API_KEY", "OPENROUTER_BASE_URL", catalogue_id="openrouter"
    ),
    "ollama": Provider(
        "chat", _OLLAMA, url_env="OLLAMA_BASE_URL", cache="none", catalogue_id=None, truncates=True
    ),
    "deepseek": Provider(
        "chat",
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        "DEEPSEEK_BASE_URL",
        cache="automatic",
        catalogue_id="deepseek",
        reply_placeholder={"reasoning_content": ""},
    ),
    "gemini": Provider(
        "chat",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        "GEMINI_BASE_URL",
        cache="automatic",
        catalogue_id="google",
        call_placeholder={"extra_content": {"google": {"thought_signature": _SKIP_SIGNATURE_CHECK}}},
    ),
}
