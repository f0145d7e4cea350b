"""A report as a file: the template, its style and script, and the data, packed."""

import os
import stat
import tempfile
import zlib
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

import orjson
from jinja2 import Environment, StrictUndefined

from oplog import UserError, Value, counted, one_line
from orchestrator.report.model import Report

SIGNATURE = b'<!doctype html>\n<meta name="generator" content="pi report">\n'
"""How every report begins, and so how one is told from a file of the user's."""

_SCRIPTS = ("dom", "data", "diffs", "plan", "timeline", "lanes", "tables", "findings", "app")
"""They become one module, in this order: a `file:` page cannot import."""


def as_json(value: object) -> bytes:
    return orjson.dumps(value, default=Value.model_dump)


def render(report: Report) -> bytes:
    style, script = _asset("page.css"), "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        packed=_packed, digest=_digest, counted=counted, one_line=one_line, number="{:,}".format
    )
    page = environment.from_string(_asset("page.html")).render(report=report, style=style, script=script)
    return SIGNATURE + page.encode()


def save(page: bytes, path: Path) -> None:
    """Whole or not at all, for its owner's eyes only, and over nothing but an earlier report."""
    try:
        if os.path.lexists(path) and not _is_report(path):
            raise UserError(f"{path} exists, and is not a report.", hint="Choose another name with -o.")
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".pi-report-")
        try:
            with open(descriptor, "wb") as file:
                file.write(page)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}.", hint="Choose another place with -o."
        ) from error


def _is_report(path: Path) -> bool:
    if not stat.S_ISREG(path.lstat().st_mode):
        return False
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


def _asset(name: str) -> str:
    return (files("orchestrator.report") / "assets" / name).read_text(encoding="utf-8")


def _packed(value: object) -> str:
    """Small, and in an alphabet in which no text can close a tag."""
    return b64encode(zlib.compress(as_json(value))).decode()


def _digest(source: str) -> str:
    """By which the Content-Security-Policy lets this source run, and no other."""
    return f"sha256-{b64encode(sha256(source.encode()).digest()).decode()}"
