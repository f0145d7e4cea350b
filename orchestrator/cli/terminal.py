"""Where the commands' words go: results to stdout, progress and errors to stderr."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from lanes.git.repository import git
from oplog import PiError, StorageError, UserError, Value, storable
from orchestrator.views import Styled, safe, with_program_name

_SGR = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def show(lines: Iterable[str]) -> None:
    for line in lines:
        show_bytes(_rendered(line))


def page(lines: Iterable[str]) -> None:
    """Show lines through the user's pager, if they do not fit on the terminal."""
    if not sys.stdout.isatty():
        return show(lines)
    text, pager = b"".join(map(_rendered, lines)), os.environ.get("PAGER", shutil.which("less") or "")
    if not pager or text.count(b"\n") < shutil.get_terminal_size().lines:
        return show_bytes(text)
    # The pager handles Ctrl-C itself, so this process must not exit on it.
    signal.signal(signal.SIGINT, lambda *_: None)
    if subprocess.run(pager, shell=True, input=text, env={"LESS": "FRX", **os.environ}).returncode == 127:
        show_bytes(text)
    return None


@contextmanager
def redrawing() -> Iterator[Callable[[Sequence[str]], None]]:
    from rich.live import Live  # Only a live display pays rich's 40 ms of imports.
    from rich.text import Text

    def redraw(lines: Sequence[str]) -> None:
        text = b"".join(map(_rendered, lines)).decode(sys.stdout.encoding)
        live.update(Text.from_ansi(text, no_wrap=True, overflow="ellipsis"), refresh=True)

    with Live(auto_refresh=False, transient=True) as live:
        yield redraw


def flush() -> None:
    """Flush output that has no end, and exit once its reader has gone."""
    try:
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        sys.exit(0)


def _rendered(line: str) -> bytes:
    text = safe(line)
    if isinstance(line, Styled) and line.style != "plain" and _has_colour():
        text = f"\x1b[{_SGR[line.style]}m{text}\x1b[0m"
    return f"{text}\n".encode(sys.stdout.encoding, "backslashreplace")


@cache
def _has_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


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


def notify(text: str) -> None:
    say(with_program_name(text))


def report_error(error: Exception) -> int:
    """Print an error that the user can act on, and return its exit status. Any other is a bug, and is raised."""
    if not isinstance(error, PiError | OSError):
        raise error
    notify(f"error: {error}\n{error.hint if isinstance(error, PiError) else ''}".rstrip())
    return 2 if isinstance(error, UserError) else 3 if isinstance(error, StorageError) else 1


def show_json(value: object) -> None:
    show_bytes(orjson.dumps(_plain(value), option=orjson.OPT_APPEND_NEWLINE))


def edit_in_editor(path: str, content: bytes) -> bytes:
    """Open the editor that git would use, on a copy of the file outside the user's tree."""
    editor = os.fsdecode(git(Path(), "var", "GIT_EDITOR")).strip()
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory, os.path.basename(path))
        copy.write_bytes(content)
        if subprocess.run(["sh", "-c", f'{editor} "$1"', editor, copy]).returncode:
            raise UserError(
                f"The editor, {editor}, failed.", hint="Set EDITOR, or take a side with --ours or --theirs."
            )
        return copy.read_bytes()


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
