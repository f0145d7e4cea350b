"""These functions keep the secrets of `models.json` out of the settings, which are logged."""

import os
import re
import zlib

from lanes.files import Redactor

_REFERENCE = re.compile(r"\$(?:([$!])|\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))", re.ASCII)
_SECRET_HEADER = re.compile(r"auth|cookie|credential|key|pass|secret|signature|token", re.IGNORECASE)
_GENERATED = re.compile(r"[A-Za-z0-9+/]{20}|[0-9a-f]{8}-[0-9a-f]{4}-")


def is_command(value: str) -> bool:
    return value.startswith("!")


def key_variable(provider: str, key: str, keys: dict[str, str]) -> str:
    """Name the variable for `key`, and add its value to `keys`. If the key is unknown, the user may set that variable."""
    own = _variable_for(provider)
    if is_command(key):
        return own
    reference = _REFERENCE.fullmatch(key)
    # Earlier versions of the TypeScript Pi name a variable without its dollar sign.
    named = (reference[2] or reference[3]) if reference else key if key in os.environ else None
    if value := os.environ.get(named) if named else _expanded(key):
        # The key is stored even if it has a variable already, because redaction recognises a secret by this name.
        keys[own] = value
    return named or own


def public_header(name: str, value: str) -> str | None:
    """Return a header's value, unless it may be a secret. A value from a command or a variable counts as secret."""
    elsewhere = is_command(value) or any(not reference[1] for reference in _REFERENCE.finditer(value))
    secret = _SECRET_HEADER.search(name) or _GENERATED.search(value) or Redactor()(value) != value
    return None if elsewhere or secret else _expanded(value)


def _expanded(value: str) -> str | None:
    try:
        return _REFERENCE.sub(lambda found: found[1] or os.environ[found[2] or found[3]], value)
    except KeyError:
        return None


def _variable_for(provider: str) -> str:
    """Derive a variable's name. No two providers may share one, or a key would go to the wrong server."""
    if re.fullmatch(r"[a-z0-9-]+", provider):
        return f"PI_{provider.upper().replace('-', '_')}_API_KEY"
    return f"PI_API_KEY_{zlib.crc32(provider.encode(errors='replace')):08X}"
