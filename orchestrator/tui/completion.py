"""What Tab makes of the word before the cursor."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

_WORD = re.compile(r"""(?:\\ |[^\s"'`(@=])*\Z""")


@dataclass(frozen=True)
class Completion:
    addition: str = ""
    choices: tuple[str, ...] = ()
    """Where more than one fits."""


def complete(before_cursor: str, directory: Path, commands: Collection[str]) -> Completion:
    word = next(_WORD.finditer(before_cursor[-4096:]))[0]
    fitting = (
        [f"{name} " for name in commands if name.startswith(word)] if word == before_cursor != "" else []
    )
    if not fitting:
        folder, word = word[: word.rfind("/") + 1], word[word.rfind("/") + 1 :]
        names = _names_in(directory / os.path.expanduser(folder.replace("\\ ", " ")))
        fitting = [name for name in names if name.startswith(word) and (word or not name.startswith("."))]
    choices = tuple(name.rstrip() for name in fitting) if len(fitting) > 1 else ()
    shared = os.path.commonprefix(fitting)  # noqa: RUF071 - by characters is what is wanted
    return Completion(shared[len(word) :], choices)


def _names_in(folder: Path) -> list[str]:
    """Each as it would be typed, with the character that comes after it."""
    try:
        with os.scandir(folder) as found:
            return sorted(
                each.name.replace(" ", "\\ ") + ("/" if each.is_dir() else " ")
                for each in found
                if each.name.isprintable()
            )
    except (OSError, ValueError):
        return []
