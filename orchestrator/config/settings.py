"""Settings, weakest first: TypeScript Pi's providers, the user's file, the project's, the environment, the call."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lanes.files.nesting import load_toml
from oplog import ModelSpec, Price, ProviderSpec, RequestOptions, Sandbox, Settings, UserError, Value, nearest
from orchestrator.config import trust
from orchestrator.config.providers import providers

FILE_NAME = "config.toml"
_TABLES: dict[str, type[Value]] = {
    "sandbox": Sandbox,
    "request": RequestOptions,
    "providers": ProviderSpec,
    "models": ModelSpec,
    "price": Price,
}


def load_settings(
    root: Path,
    overrides: Mapping[str, Any],
    notify: Callable[[str], None],
    read: Callable[[str], bytes | None] | None = None,
) -> Settings:
    """If `read` is given, the project's config is read with it, from a trusted revision, and not from disk."""
    their_providers, their_models = providers()
    settings = _with_file(
        Settings(providers=their_providers, models=their_models), trust.user_directory() / FILE_NAME
    )
    match trust.status(root):
        case "trusted" if read:
            name = f"{trust.DIRECTORY}/{FILE_NAME}"
            settings = _with_text(settings, read(name) or b"", name)
        case "trusted":
            settings = _with_file(settings, root / trust.DIRECTORY / FILE_NAME)
        case "untrusted":
            notify(f"Ignoring this project's {trust.DIRECTORY}/ until you have read it and run `pi trust`.")
        case "changed":
            notify(
                f"Ignoring this project's {trust.DIRECTORY}/, which has changed. Read it and run `pi trust` again."
            )
    if model := os.environ.get("PI_MODEL", "").strip():
        settings = amend(settings, {"model": model})
    return amend(settings, overrides)


def resumed(logged: Settings, overrides: Mapping[str, Any]) -> Settings:
    """Change a logged job's settings by the user's options. Those can protect more files, but never fewer."""
    settings = amend(logged, overrides)
    return settings.model_copy(update={"protect": _protected(logged, settings)})


def _protected(earlier: Settings, later: Settings) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*earlier.protect, *later.protect)))


def continued(
    settings: Settings, earlier: Settings, overrides: Mapping[str, Any], notify: Callable[[str], None]
) -> Settings:
    """Keep the guards of a session's previous job. Only the user's explicit `overrides` can lift one."""
    kept: dict[str, Any] = {}
    if earlier.budget_usd or earlier.budget_tokens:
        kept |= {"budget_usd": earlier.budget_usd, "budget_tokens": earlier.budget_tokens}
    if earlier.dry_run:
        kept["dry_run"] = True
    if earlier.mode in ("read-only", "confirm"):
        kept["mode"] = earlier.mode
    kept = {key: value for key, value in kept.items() if key not in overrides and value is not None}
    kept["protect"] = _protected(earlier, settings)
    if news := [
        f"{key} = {json.dumps(value)}" for key, value in kept.items() if value != getattr(settings, key)
    ]:
        notify(f"Keeping the session's {', '.join(news)}.")
    return settings.model_copy(update={**kept, "model": settings.model or earlier.model})


def amend(settings: Settings, values: Mapping[str, Any], source: str = "Settings") -> Settings:
    merged = settings.model_dump()
    for key, value in values.items():
        both_tables = isinstance(value, Mapping) and isinstance(merged.get(key), dict)
        merged[key] = {**merged[key], **value} if both_tables else value
    try:
        return Settings.model_validate(merged)
    except ValidationError as error:
        fault = error.errors()[0]
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] != "extra_forbidden":
        raise UserError(f"{source}: {key} is {fault['input']!r}. {fault['msg']}.", hint="Correct the value.")
    section = "".join(f"{part}." for part in fault["loc"][:-1])
    table = next((_TABLES[str(part)] for part in reversed(fault["loc"][:-1]) if part in _TABLES), Settings)
    # A key may also be in the wrong table.
    valid = [*(section + name for name in table.model_fields), *Settings.model_fields]
    valid += (f"{name}.{field}" for name in ("sandbox", "request") for field in _TABLES[name].model_fields)
    hint = f"The nearest is {nearest(key, valid)!r}."
    raise UserError(f"{source}: there is no setting {key!r}.", hint=hint)


def _with_file(settings: Settings, path: Path) -> Settings:
    return _with_text(settings, path.read_bytes(), str(path)) if path.exists() else settings


def _with_text(settings: Settings, content: bytes, name: str) -> Settings:
    try:
        values = load_toml(content.decode("utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{name}: {error}.", hint="It must be TOML, saved as UTF-8.") from None
    settings = amend(settings, values, name)
    if stray := next((model for model in settings.models if "/" not in model), None):
        raise UserError(
            f"{name}: models.{stray} names no provider.", hint=f'Write [models."PROVIDER/{stray}"].'
        )
    return settings
