"""Redaction keeps secrets out of all text that is sent to a model."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from lanes.files.secrets import SecretFiles
from oplog import Settings

PLACEHOLDER = "[secret withheld by pi]"
SECRET_FILE_BYTES_MAX = 1 << 20
SECRET_CHARACTERS_MIN = 8

# Each pattern begins with literal text, which lets the regex engine skip quickly through a large input.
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
SECRET_NAME = re.compile(
    r"(KEYS?|TOKEN|SECRETS?|PASS(WORD|WD|PHRASE)?|CREDENTIALS?|AUTH(ORIZATION)?|_PAT|_PWD?|^PW|SALT|DSN)(?![A-Z])",
    re.IGNORECASE,
)
_ASSIGNMENT = re.compile(
    r"""\b(\w+)["']?[ \t]*[=:][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|(.*?)(?=\s+#|\s*$))""", re.MULTILINE
)
# These are the passwords of `.netrc` and `.pgpass`, and a key that stands alone on its line.
_UNNAMED_SECRET = re.compile(
    r"""(?:^\s*|^\s*(?:machine|default|login)\s.*\s)password\s+"?([^\s"]+)"""
    r"|^[^\s:]+:(?:\d+|\*):[^\s:]+:[^\s:]+:(.+)"
    r"|^(?=.*\d)([\w+/-]{16,}=*)$"
)
_PUBLIC_BLOCK = re.compile(r"-----BEGIN (?![A-Z ]*PRIVATE)[A-Z\d ]*-----[^-]*")
_RANDOM_LOOKING = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{12}", re.IGNORECASE)
_HOME_FILES = (".aws/credentials", ".git-credentials", ".npmrc", ".pypirc")


class _ValueFinder:
    """Finds which of some values a text holds. With many values, the time does not grow with their number."""

    _FEW = 64
    _STEP = 4
    _PIECE = SECRET_CHARACTERS_MIN - _STEP + 1
    """Wherever a value stands in a text, it covers a piece of this length that starts at a multiple of the step."""

    def __init__(self, values: set[str]) -> None:
        self._values = values
        self._by_piece = defaultdict[str, list[str]](list)
        for value in values if len(values) > self._FEW else ():
            for start in range(self._STEP):
                # Pieces come from the end, since many keys begin alike.
                self._by_piece[value[-start - self._PIECE :][: self._PIECE]].append(value)

    def found_in(self, text: str) -> set[str]:
        candidates = self._values
        if self._by_piece:
            pieces = (text[start : start + self._PIECE] for start in range(0, len(text), self._STEP))
            candidates = {
                value for piece in self._by_piece.keys() & pieces for value in self._by_piece[piece]
            }
        return {value for value in candidates if value in text}


class Redactor:
    def __init__(self, values: Iterable[str] = (), public_texts: Callable[[], Iterable[str]] = tuple) -> None:
        """A value that stands in one of `public_texts` is no secret. They are read only once a value turns up."""
        self._finder = _ValueFinder(set(values))
        self._public_texts = public_texts
        self._is_secret: dict[str, bool] = {}

    def __call__(self, text: str) -> str:
        """Replace secrets without adding or removing lines, so that line numbers still match the original."""
        secrets = self._secrets_among(self._finder.found_in(text))
        # The longest secret is replaced first, in case it contains a shorter one.
        for value in sorted(secrets, key=lambda value: (-len(value), value)):
            text = text.replace(value, PLACEHOLDER)
        for pattern in _KEY_PATTERNS:
            text = pattern.sub(PLACEHOLDER, text)
        return _PRIVATE_KEY.sub(lambda key: key[1] + _KEY_MATERIAL.sub(PLACEHOLDER, key[2]), text)

    def _secrets_among(self, values: set[str]) -> list[str]:
        if new := values.difference(self._is_secret):
            finder, public = _ValueFinder(new), set[str]()
            for text in self._public_texts():
                public |= finder.found_in(text)
                if public == new:
                    break
            self._is_secret |= {value: value not in public for value in new}
        return [value for value in values if self._is_secret[value]]


def gains_placeholder(old: bytes, new: bytes) -> bool:
    """Return whether `new` has more placeholders than `old`, which means that a model wrote one into the file."""
    return new.count(PLACEHOLDER.encode()) > old.count(PLACEHOLDER.encode())


def placeholder_objection(path: str) -> str:
    return f"{PLACEHOLDER} stands for a secret and must not end up in {path}. Edit the text around it."


def known_secrets(
    root: Path, directories: Iterable[str], settings: Settings | None = None, *, keys: Mapping[str, str] = {}
) -> Iterator[str]:
    """Yield the secrets in variables (`keys` and `os.environ`), the user's credential files, and `directories`."""
    key_names = {provider.key_env for provider in settings.providers.values()} if settings else set()
    for name, value in (*keys.items(), *os.environ.items()):
        yield from _secrets_in("KEY" if name in key_names else name, value, in_secret_file=False)
    yield from secrets_in_files(
        _read([*_secret_files(root, directories), *(Path.home() / name for name in _HOME_FILES)])
    )


def secrets_in_files(contents: Iterable[bytes]) -> Iterator[str]:
    """Yield the secrets in secret files. Versions of a file share most of their lines, so each line is read once."""
    lines = set[str]()
    for content in (each for each in contents if len(each) <= SECRET_FILE_BYTES_MAX):
        text = content.decode("utf-8-sig", errors="replace")
        # A diff can show part of a private key without the header that marks it.
        for _, body in _PRIVATE_KEY.findall(text):
            yield from _KEY_MATERIAL.findall(body)
        lines.update(_PUBLIC_BLOCK.sub("", text).splitlines())
    for line in lines:
        yield from _secrets_in("", line, in_secret_file=False)
        if unnamed := _UNNAMED_SECRET.match(line):
            yield from _secrets_in("KEY", "".join(unnamed.groups("")), in_secret_file=True)
        for name, *alternatives in _ASSIGNMENT.findall(line):
            yield from _secrets_in(name, "".join(alternatives), in_secret_file=True)


def _read(paths: Iterable[Path]) -> Iterator[bytes]:
    for path in paths:
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= SECRET_FILE_BYTES_MAX:
                yield path.read_bytes()


def _secret_files(root: Path, directories: Iterable[str]) -> Iterator[Path]:
    secrets = SecretFiles()
    for directory in {"", *directories}:
        with suppress(OSError):
            names = os.listdir(root / directory)
            yield from (root / directory / name for name in names if secrets.hides(name))


def _secrets_in(name: str, value: str, *, in_secret_file: bool) -> Iterator[str]:
    """Yield only values that cannot be ordinary text: hiding every `postgres` would make files unreadable."""
    yield from filter(_is_distinctive, _URL_PASSWORD.findall(value))
    looks_secret = _RANDOM_LOOKING.search(value) or SECRET_NAME.search(value)
    is_token = in_secret_file and looks_secret and re.fullmatch(r"[\w+=-]{16,}", value)
    if is_token or SECRET_NAME.search(name):
        lines = (line.strip() for line in value.split("\n"))
        yield from (line for line in lines if _is_distinctive(line) and not _is_path_or_marker(line))


def _is_distinctive(value: str) -> bool:
    word = value.isalpha() and (value.islower() or value.istitle())
    return len(value) >= (16 if word else SECRET_CHARACTERS_MIN) and value not in PLACEHOLDER


def _is_path_or_marker(value: str) -> bool:
    return value.startswith(("-----", "~/", "./", "$")) or (value.startswith("/") and os.path.exists(value))
