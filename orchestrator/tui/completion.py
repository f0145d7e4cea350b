"""Tab completes the word before the cursor, as a command or as a path."""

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
    """If more than one name matches, these are the names."""


def complete(before_cursor: str, directory: Path, commands: Collection[str]) -> Completion:
    word = next(_WORD.finditer(before_cursor[-4096:]))[0]
    is_first_word = word != "" and word == before_cursor
    matches = [f"{name} " for name in commands if is_first_word and name.startswith(word)]
    if not matches:
        folder, word = word[: word.rfind("/") + 1], word[word.rfind("/") + 1 :]
        names = _names_in(directory / os.path.expanduser(folder.replace("\\ ", " ")))
        matches = [name for name in names if name.startswith(word) and (word or not name.startswith("."))]
    choices = tuple(name.rstrip() for name in matches) if len(matches) > 1 else ()
    shared = os.path.commonprefix(matches)  # noqa: RUF071 - The prefix is meant to be by characters, not by path parts.
    return Completion(shared[len(word) :], choices)


def _names_in(folder: Path) -> list[str]:
    """List a folder's names as the user would type them, each followed by a slash or a space."""
    try:
        with os.scandir(folder) as found:
            return sorted(
                each.name.replace(" ", "\\ ") + ("/" if each.is_dir() else " ")
                for each in found
                if each.name.isprintable()
            )
    except (OSError, ValueError):
        return []
