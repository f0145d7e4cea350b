"""Keeping secrets out of all text that is bound for a model."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from lanes.files.secrets import SecretFiles
from oplog import Settings

PLACEHOLDER = "[secret withheld by pi]"
SECRET_FILE_BYTES_MAX = 1 << 20

# Each begins with a literal, which lets the search skip through a large text.
_KEY_PATTERNS = [
    re.compile(rf"{prefix}(?<![A-Za-z0-9]{prefix}){rest}")
    for prefix, rest in [
        ("sk-", r"(?=[\w-]*[\dA-Z])[\w-]{20,}"),
        ("[sr]k_live_", r"\w{16,}"),
        ("gh[pousr]_", r"[A-Za-z0-9]{30,}"),
        ("github_pat_", r"\w{30,}"),
        ("glpat-", r"[\w-]{20,}"),
        ("A[KS]IA", r"[A-Z0-9]{16}\b"),
        ("AIza", r"[\w-]{35}"),
        ("xox[abeprs]-", r"[\w-]{10,}"),
        ("npm_", r"[A-Za-z0-9]{36}"),
        ("pypi-AgE", r"[\w-]{40,}"),
        ("hf_", r"[A-Za-z0-9]{34,}"),
        ("gsk_", r"[A-Za-z0-9]{40,}"),
        ("eyJ", r"[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{16,}"),
    ]
]
_PRIVATE_KEY = re.compile(
    r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----)(.{0,16000}?)(?=-----(?:END|BEGIN)|\Z)", re.DOTALL
)
_KEY_MATERIAL = re.compile(r"(?<!\\)[A-Za-z0-9+/]{24,}=*")
_URL_PASSWORD = re.compile(r"://[^\s:/@]*:([^\s/@]+)@")
_SECRET_NAME = re.compile(
    r"(KEYS?|TOKEN|SECRETS?|PASS(WORD|WD|PHRASE)?|CREDENTIALS?|AUTH|_PAT|_PWD?|SALT|DSN)(?![A-Z])",
    re.IGNORECASE,
)
_ASSIGNMENT = re.compile(
    r"""(\w+)["']?[ \t]*[=:][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|(.*?)(?=\s+#|\s*$))""", re.MULTILINE
)
_GENERATED = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{12}", re.IGNORECASE)
_HOME_FILES = (".aws/credentials", ".git-credentials", ".npmrc", ".pypirc")


class Redactor:
    def __init__(self, values: Iterable[str] = ()) -> None:
        # Longest first, in case one holds another.
        self._values = sorted(set(values), key=lambda value: (-len(value), value))

    def __call__(self, text: str) -> str:
        """Keeps the lines where they are, so that offsets into the result hold for the original."""
        for value in self._values:
            text = text.replace(value, PLACEHOLDER)
        for pattern in _KEY_PATTERNS:
            text = pattern.sub(PLACEHOLDER, text)
        return _PRIVATE_KEY.sub(lambda key: key[1] + _KEY_MATERIAL.sub(PLACEHOLDER, key[2]), text)


def gains_placeholder(old: bytes, new: bytes) -> bool:
    """Whether a model has written back what it was shown in place of a secret."""
    return new.count(PLACEHOLDER.encode()) > old.count(PLACEHOLDER.encode())


def placeholder_objection(path: str) -> str:
    return f"{PLACEHOLDER} stands for a secret and must not end up in {path}. Edit the text around it."


def known_secrets(root: Path, directories: Iterable[str], settings: Settings | None = None) -> Iterator[str]:
    """From the environment, the user's credential files, and the secret files in the project's `directories`."""
    keys = {provider.key_env for provider in settings.providers.values()} if settings else set()
    for name, value in os.environ.items():
        yield from _secrets_in("KEY" if name in keys else name, value, in_secret_file=False)
    for path in (*_secret_files(root, directories), *(Path.home() / name for name in _HOME_FILES)):
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= SECRET_FILE_BYTES_MAX:
                text = path.read_text(encoding="utf-8-sig", errors="replace")
                yield from _secrets_in("", text, in_secret_file=False)
                for name, *spellings in _ASSIGNMENT.findall(text):
                    yield from _secrets_in(name, "".join(spellings), in_secret_file=True)


def _secret_files(root: Path, directories: Iterable[str]) -> Iterator[Path]:
    secrets = SecretFiles()
    for directory in {"", *directories}:
        with suppress(OSError):
            yield from (
                root / directory / name for name in os.listdir(root / directory) if secrets.hides(name)
            )


def _secrets_in(name: str, value: str, *, in_secret_file: bool) -> Iterator[str]:
    """Only what could not be ordinary text: withholding every `postgres` or `localhost` would blind the model."""
    yield from filter(_is_distinctive, _URL_PASSWORD.findall(value))
    telling = _GENERATED.search(value) or _SECRET_NAME.search(value)
    generated = in_secret_file and telling and re.fullmatch(r"[\w+=-]{16,}", value)
    if generated or _SECRET_NAME.search(name):
        lines = (line.strip() for line in value.split("\n"))
        yield from (line for line in lines if _is_distinctive(line) and not _is_path_or_marker(line))


def _is_distinctive(value: str) -> bool:
    word = value.isalpha() and (value.islower() or value.istitle())
    return len(value) >= (16 if word else 8) and value not in PLACEHOLDER


def _is_path_or_marker(value: str) -> bool:
    return value.startswith(("-----", "~/", "./", "$")) or (value.startswith("/") and os.path.exists(value))
