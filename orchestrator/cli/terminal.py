"""Where the commands' words go: results to stdout, progress and errors to stderr."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from oplog import UserError, Value
from oplog.values import storable
from orchestrator.views.text import safe


def show(lines: Iterable[str]) -> None:
    for line in lines:
        show_bytes(f"{safe(line)}\n".encode(sys.stdout.encoding, "backslashreplace"))


def show_bytes(data: bytes) -> None:
    try:
        sys.stdout.buffer.write(data)
        if sys.stdout.line_buffering:
            sys.stdout.buffer.flush()
    except BrokenPipeError:
        # `| head` has seen enough. That does not change how the command went.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say(text: str) -> None:
    # A closed terminal must not stop a run from pausing cleanly.
    with suppress(OSError):
        print(safe(text), file=sys.stderr, flush=True)


def show_json(value: object) -> None:
    show_bytes(orjson.dumps(_plain(value), option=orjson.OPT_APPEND_NEWLINE))


def edit_in_editor(path: str, content: bytes) -> bytes:
    """In the editor that git would use, on a copy outside the user's tree."""
    import subprocess
    import tempfile

    from lanes.git.repository import git

    editor = os.fsdecode(git(Path(), "var", "GIT_EDITOR")).strip()
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory, os.path.basename(path))
        copy.write_bytes(content)
        if subprocess.run(["sh", "-c", f'{editor} "$1"', editor, copy]).returncode:
            raise UserError(
                f"The editor, {editor}, failed.", hint="Set EDITOR, or take a side with --ours or --theirs."
            )
        return copy.read_bytes()


def spell(text: str) -> str:
    """Make each quoted `pi` command reach this program, and not the TypeScript Pi."""
    return re.sub(r"(?<=`)pi(?=[ `])", lambda _: program(), text)


@cache
def program() -> str:
    scripts = os.path.dirname(os.path.realpath(sys.argv[0]))
    for name in ("pi", "pi-lanes"):
        if (found := shutil.which(name)) and os.path.realpath(found) == os.path.join(scripts, name):
            return name
    ours = os.path.join(scripts, "pi-lanes")
    return shlex.quote(ours) if os.path.exists(ours) else f"{shlex.quote(sys.executable)} -m orchestrator"


def _plain(value: Any) -> Any:
    match value:
        case str():
            return storable(value)
        case list() | tuple():
            return [_plain(item) for item in value]
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case Value():
            return value.model_dump(mode="json")
        case _:
            return _plain(vars(value)) if hasattr(value, "__dataclass_fields__") else value
