"""The catalogue holds the providers and models of `models.json`. An unusable entry gets a remark, and harms no other."""

import json
import re
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, ValidationError

from lanes.files.nesting import load_json
from lanes.models.presets import PRESETS
from oplog import ModelSpec, Price, ProtocolName, ProviderSpec
from orchestrator.config.typescript_pi.credentials import is_command, key_variable, public_header
from orchestrator.config.typescript_pi.schema import CamelCaseValue, first_error

_PROTOCOLS: dict[str, ProtocolName] = {
    "openai-completions": "chat",
    "openai-responses": "responses",
    "anthropic-messages": "messages",
}
# The patterns also match strings, which are kept, since the `//` of a URL looks like a comment.
_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT, _TRAILING_COMMA = re.compile(rf"{_STRING}|//.*"), re.compile(rf"{_STRING}|,(?=\s*[]}}])")


class _Unsupported(Exception):
    """The TypeScript Pi can use this entry, but this program cannot."""


class _Cost(CamelCaseValue):
    input: NonNegativeFloat | None = None
    output: NonNegativeFloat | None = None
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class _Limits(CamelCaseValue):
    context_window: PositiveInt | None = None
    max_tokens: PositiveInt | None = None
    cost: _Cost = _Cost()


class _Route(CamelCaseValue):
    """A route says where requests go. A model may have a different route from its provider."""

    api: str | None = None
    base_url: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)


class _Model(_Limits, _Route):
    id: str
    type: str = "chat"


class _Compat(CamelCaseValue):
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    cache_control_format: str | None = None


class _Provider(_Route):
    api_key: str | None = None
    auth_header: bool = False
    compat: _Compat = _Compat()
    models: tuple[_Model, ...] = ()
    model_overrides: dict[str, _Limits] = Field(default_factory=dict)

    def route_of(self, model: _Route) -> _Route:
        return _Route.model_construct(
            api=model.api or self.api,
            base_url=model.base_url or self.base_url,
            headers=self.headers | model.headers,
        )


class _File(CamelCaseValue):
    providers: dict[str, Any]


@dataclass
class Catalogue:
    path: Path
    providers: dict[str, ProviderSpec] = field(default_factory=dict)
    models: dict[str, ModelSpec] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict, repr=False)
    remarks: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> "Catalogue":
        catalogue = cls(path)
        entries = catalogue._entries()
        for name, entry in entries.items():
            try:
                catalogue._add(name, _Provider.model_validate(entry), taken=set(entries))
            except ValidationError as error:
                catalogue.remarks.append(f"{name} is left out. {first_error(error)}")
        return catalogue

    def _entries(self) -> dict[str, Any]:
        try:
            text = self.path.read_text(encoding="utf-8-sig")
            plain_json = _TRAILING_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text))
            return _File.model_validate(load_json(plain_json, json.loads)).providers
        except ValidationError as error:
            self.remarks.append(f"It is ignored. {first_error(error)}")
        except (OSError, ValueError) as error:
            self.remarks.append(f"It is ignored. {error}.")
        return {}

    def _add(self, name: str, provider: _Provider, taken: set[str]) -> None:
        """Our providers have one route each, so every further route becomes a provider named NAME-2, NAME-3 and so on."""
        spare_names = (alias for number in count(2) if (alias := f"{name}-{number}") not in taken)
        for index, (route, models) in enumerate(_by_route(provider, keep_own=name in PRESETS)):
            alias = next(spare_names) if index else name
            label = f"{name} ({', '.join(model.id for model in models)})" if models else name
            try:
                self.providers[alias] = self._spec(name, alias, provider, route)
            except _Unsupported as reason:
                self.remarks.append(f"{label} is left out: {reason}")
                continue
            if index:
                self.remarks.append(f"{label} is under the provider {alias}.")
            defined = {model.id: model for model in models}
            for model in defined if index else defined | provider.model_overrides:
                self.models[f"{alias}/{model}"] = _model_spec(
                    defined.get(model, _Limits()), provider.model_overrides.get(model, _Limits())
                )

    def _spec(self, name: str, alias: str, provider: _Provider, route: _Route) -> ProviderSpec:
        protocol, base_url = _destination(name, route)
        headers = {header.lower(): value for header, value in route.headers.items()}
        key = _take_key(headers, protocol) or provider.api_key
        if key and is_command(key) and not route.base_url:
            # Commands are not run, but a built-in provider's own server takes the key from its usual variable.
            key = None
        key_env = key_variable(alias, key, self.keys) if key else None
        if key and is_command(key):
            self.remarks.append(f"The key of {alias} comes from a command, which is not run. Set {key_env}.")
        if provider.auth_header and protocol == "messages":
            self.remarks.append(f"The key of {alias} is sent as x-api-key, and not also as Authorization.")
        public = {header: public_header(header, value) for header, value in headers.items()}
        self.remarks += (
            f"The header {header} of {alias} is not sent: it may be a secret, and settings are logged."
            for header, value in public.items()
            if value is None
        )
        return ProviderSpec(
            protocol=protocol,
            base_url=base_url,
            key_env=key_env or (PRESETS[name].key_env or None if alias != name and name in PRESETS else None),
            headers={header: value for header, value in public.items() if value is not None},
            cache="marks" if provider.compat.cache_control_format == "anthropic" else None,
            output_field=provider.compat.max_tokens_field,
        )


def _by_route(provider: _Provider, *, keep_own: bool) -> list[tuple[_Route, list[_Model]]]:
    """Group the models by route. The provider's own route comes first, unless it has models and none uses that route."""
    chat_models = [model for model in provider.models if model.type == "chat"]
    own = provider.route_of(_Route())
    groups: dict[str, tuple[_Route, list[_Model]]] = {repr(own): (own, [])}
    for model in chat_models:
        route = provider.route_of(model)
        groups.setdefault(repr(route), (route, []))[1].append(model)
    return [(route, models) for route, models in groups.values() if models or keep_own or not chat_models]


def _destination(name: str, route: _Route) -> tuple[ProtocolName, str]:
    preset = PRESETS.get(name)
    protocol = _PROTOCOLS.get(route.api) if route.api else preset.protocol if preset else None
    base_url = route.base_url or (preset.base_url if preset else None)
    if route.api and not protocol:
        raise _Unsupported(f"its api is not one of {', '.join(_PROTOCOLS)}.")
    if not (protocol and base_url):
        raise _Unsupported("it is not built in here, so it needs an api and a baseUrl.")
    if re.search(r"^[^/]*//[^/]*@|\?", base_url):
        raise _Unsupported("its baseUrl has a password or a query, and settings are logged.")
    return protocol, base_url


def _take_key(headers: dict[str, str], protocol: ProtocolName) -> str | None:
    """Remove and return the key in the protocol's key header, which is only another way to give `apiKey`."""
    if protocol == "messages":
        return headers.pop("x-api-key", None)
    is_bearer = headers.get("authorization", "").startswith("Bearer ")
    return headers.pop("authorization").removeprefix("Bearer ") if is_bearer else None


def _model_spec(model: _Limits, override: _Limits) -> ModelSpec:
    cost = model.cost.model_dump(exclude_none=True) | override.cost.model_dump(exclude_none=True)
    return ModelSpec(
        window=override.context_window or model.context_window,
        output_max=override.max_tokens or model.max_tokens,
        price=Price(**cost) if {"input", "output"} <= cost.keys() else None,
    )
