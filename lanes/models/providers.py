"""This module resolves a model's name to a server's URL and an API key."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import SplitResult, unquote, urlsplit

from lanes.models.chat import ChatCompletions
from lanes.models.messages import Messages
from lanes.models.presets import PRESETS, Provider
from lanes.models.protocol import ApiProtocol
from lanes.models.responses import Responses
from oplog import ProtocolName, ProviderSpec, Settings, UserError

_PROTOCOLS: dict[ProtocolName, type[ApiProtocol]] = {
    "chat": ChatCompletions,
    "messages": Messages,
    "responses": Responses,
}


@dataclass(frozen=True, slots=True)
class Endpoint:
    provider: Provider
    api: ApiProtocol
    model_name: str
    url: SplitResult = field(repr=False)
    key: str = field(repr=False)
    url_setting: str
    key_setting: str
    """Error messages name these two settings, to tell the user where the URL and the key are set."""

    @property
    def headers(self) -> dict[str, str]:
        configured = {name.lower(): value for name, value in self.provider.headers.items()}
        return self.api.headers(self.key) | configured

    @property
    def host(self) -> str:
        return self.url.netloc.rpartition("@")[2]

    def without_secrets(self, text: str) -> str:
        """Remove the key and password from `text`, because servers quote the credentials that they reject."""
        for secret in filter(None, (self.key, unquote(self.url.password or ""))):
            # A placeholder key such as `x` also occurs inside ordinary words, so it must match a whole word.
            pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, "[key]", text)
        return text


def check_model(name: str, settings: Settings, *, keys: Mapping[str, str] = {}) -> None:
    """Raise `UserError` unless the model has a valid provider, URL and key. Nothing is sent."""
    find_endpoint(name, settings, keys=keys)


def find_endpoint(
    model: str, settings: Settings, *, keys: Mapping[str, str] = {}, needs_key: bool = True
) -> Endpoint:
    prefix, _, name = model.strip().partition("/")
    known = [*(PRESETS | settings.providers)]
    if not (prefix and name and name.isprintable()):
        example = f"{prefix}/NAME" if prefix in known else f"openai-chat/{name or prefix or 'NAME'}"
        hint = f"Try --model {example}."
        raise UserError(f"The model {model!r} is not of the form PROVIDER/NAME.", hint=hint)
    if prefix not in known:
        hint = f"Use one of: {', '.join(known)}. Or describe it under [providers.{prefix}] in config.toml."
        raise UserError(f"There is no provider {prefix!r}.", hint=hint)
    spec = settings.providers.get(prefix)
    provider = _provider_from_config(prefix, spec) if spec else PRESETS[prefix]
    api = _PROTOCOLS[provider.protocol](provider)
    override = os.environ.get(provider.url_env, "").strip()
    in_config = not override and spec and spec.base_url
    url_setting = f"providers.{prefix}.base_url" if in_config else provider.url_env
    url = _endpoint_url(override or provider.base_url, api.url_path, url_setting)
    # The provider's own server needs a key, but another server that the user points the preset at may not.
    is_default_host = prefix in PRESETS and url.hostname == urlsplit(PRESETS[prefix].base_url).hostname
    key = _read_key(provider.key_env, keys)
    if needs_key and provider.key_env and not key and (is_default_host or (spec and spec.key_env)):
        otherwise = f", or set {url_setting} to a server that needs none" if is_default_host else ""
        raise UserError(f"{provider.key_env} is not set.", hint=f"Set it to your key{otherwise}.")
    key_setting = provider.key_env or f"providers.{prefix}.key_env"
    return Endpoint(provider, api, name, url, key, url_setting, key_setting)


def _provider_from_config(prefix: str, spec: ProviderSpec) -> Provider:
    if prefix not in PRESETS and not spec.base_url:
        hint = f"Set it under [providers.{prefix}]."
        raise UserError(f"The provider {prefix!r} has no base_url.", hint=hint)
    for name, value in spec.headers.items():
        if not re.fullmatch(r"[\w-]+:([!-~]([ -~]*[!-~])?)?", f"{name}:{value}", re.ASCII):
            hint = "Use printable ASCII, with no space in the name or around the value."
            raise UserError(f"The header {name!r} of the provider {prefix!r} cannot be sent.", hint=hint)
    if spec.key_env and not re.fullmatch(r"[A-Za-z_]\w*", spec.key_env, re.ASCII):
        # The value is not shown: it is most likely the key itself.
        hint = "Put the key in an environment variable, and its name here."
        raise UserError(f"providers.{prefix}.key_env is not the name of a variable.", hint=hint)
    given = {name: value for name, value in spec if value is not None}
    return replace(PRESETS.get(prefix, Provider("chat", "")), **given)


def _endpoint_url(base: str, path: str, setting: str) -> SplitResult:
    try:
        url = urlsplit(base)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or " " in base or not base.isprintable():
        # The value is not shown: it may hold a password, or be a key in the wrong variable.
        hint = "Set it to the server's base URL, such as http://localhost:8080/v1."
        raise UserError(f"{setting} is not an http:// or https:// URL.", hint=hint)
    # A user's base URL may already end in part or all of the endpoint's path.
    root = url.path.rstrip("/").removesuffix(path).removesuffix(path.rpartition("/")[0])
    return url._replace(path=root + path)


def _read_key(variable: str, keys: Mapping[str, str]) -> str:
    key = keys.get(variable, os.environ.get(variable, "")).strip()
    if not (key.isascii() and key.isprintable()):
        hint = "Copy the key again."
        raise UserError(f"{variable} holds a line break or another character that no key has.", hint=hint)
    return key
