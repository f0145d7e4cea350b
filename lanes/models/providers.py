"""Which server a model's name stands for, and the key that opens it."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit

from lanes.models.chat import ChatCompletions
from lanes.models.dialect import Dialect
from oplog import Settings, UserError


@dataclass(frozen=True, slots=True)
class Provider:
    dialect: Dialect
    url: str
    url_variable: str
    key_variable: str
    """The provider's own server needs the key. One that the user names may not."""


PROVIDERS = {
    "openai-chat": Provider(
        ChatCompletions(), "https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY"
    ),
}


@dataclass(frozen=True, slots=True)
class Endpoint:
    provider: Provider
    name: str
    """The model, as its server knows it."""
    url: SplitResult = field(repr=False)
    key: str = field(repr=False)

    @property
    def host(self) -> str:
        return self.url.netloc.rpartition("@")[2]

    def without_secrets(self, text: str) -> str:
        """Servers quote the credentials that they refuse."""
        for secret in filter(None, (self.key, unquote(self.url.password or ""))):
            # A placeholder key such as `x` is also a part of ordinary words.
            pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, "[key]", text)
        return text


def check_model(name: str, settings: Settings) -> None:
    """Raise `UserError` unless `name` and the environment add up to a request. Sends nothing."""
    find_endpoint(name)


def find_endpoint(model: str) -> Endpoint:
    prefix, _, name = model.strip().partition("/")
    if not (prefix and name and name.isprintable()):
        example = prefix if prefix and prefix not in PROVIDERS and not name else "NAME"
        raise UserError(
            f"The model {model!r} is not of the form PROVIDER/NAME.",
            hint=f"Try --model openai-chat/{example}.",
        )
    if prefix not in PROVIDERS:
        raise UserError(
            f"There is no provider {prefix!r}.",
            hint=f"Use one of: {', '.join(PROVIDERS)}. For a Chat Completions server, "
            "set OPENAI_BASE_URL and use openai-chat/NAME.",
        )
    provider = PROVIDERS[prefix]
    url = _url(provider)
    return Endpoint(provider, name, url, _key(provider, url))


def _url(provider: Provider) -> SplitResult:
    text = os.environ.get(provider.url_variable, "").strip() or provider.url
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or " " in text or not text.isprintable():
        # The value is not shown: it may hold a password, or be a key in the wrong variable.
        raise UserError(
            f"{provider.url_variable} is not an http:// or https:// URL.",
            hint="Set it to the server's base URL, such as http://localhost:8080/v1.",
        )
    path = provider.dialect.path
    return url._replace(path=url.path.rstrip("/").removesuffix(path) + path)


def _key(provider: Provider, url: SplitResult) -> str:
    key = os.environ.get(provider.key_variable, "").strip()
    if not key and url.hostname == urlsplit(provider.url).hostname:
        raise UserError(
            f"{provider.key_variable} is not set.",
            hint=f"Set it to your key, or set {provider.url_variable} to a server that needs none.",
        )
    if not (key.isascii() and key.isprintable()):
        raise UserError(
            f"{provider.key_variable} holds a line break or another character that no key has.",
            hint="Copy the key again.",
        )
    return key
