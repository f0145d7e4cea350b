"""A report's file holds the filled template, its style and script, and the compressed data."""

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
from orchestrator.views import price

SIGNATURE = b'<!doctype html>\n<meta name="generator" content="pi report">\n'
"""Every report begins with this, which tells it apart from the user's own files."""

_SCRIPTS = ("dom", "data", "diffs", "plan", "timeline", "lanes", "tables", "findings", "app")
"""The scripts are joined into one module in this order, because a `file:` page cannot import."""


def as_json(value: object) -> bytes:
    return orjson.dumps(value, default=Value.model_dump)


def render(report: Report) -> bytes:
    style, script = _asset("page.css"), "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.filters.update(
        packed=_packed, digest=_digest, counted=counted, one_line=one_line, number="{:,}".format, price=price
    )
    page = jinja.from_string(_asset("page.html")).render(report=report, style=style, script=script)
    return SIGNATURE + page.encode()


def save(page: bytes, path: Path) -> None:
    """Write the page atomically, readable only by its owner. Replace no file but an earlier report."""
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
        hint = "Choose another place with -o."
        raise UserError(f"Cannot write {path}: {error.strerror}.", hint=hint) from error


def _is_report(path: Path) -> bool:
    if not stat.S_ISREG(path.lstat().st_mode):
        return False
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


def _asset(name: str) -> str:
    return (files("orchestrator.report") / "assets" / name).read_text(encoding="utf-8")


def _packed(value: object) -> str:
    """Compress a value, and encode it as base64 so that no text in it can close a tag."""
    return b64encode(zlib.compress(as_json(value))).decode()


def _digest(source: str) -> str:
    """Return the hash by which the Content-Security-Policy allows this source and no other."""
    return f"sha256-{b64encode(sha256(source.encode()).digest()).decode()}"
