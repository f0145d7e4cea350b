"""A project's instructions to agents, from AGENTS.md or CLAUDE.md."""

import os
import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path

from lanes.files import Contents, Tree, parents

NAMES = ("AGENTS.md", "CLAUDE.md")
CHARACTERS_MAX = 40_000


def instructions(root: Path, prefix: str, read: Callable[[str], bytes | None]) -> str:
    """Join the instructions of the working directory and each one above it, outermost first.

    `read` returns the content of a file of the repository.
    """
    found = [*_above(root), *_within(prefix, read)]
    texts = (
        f"\n\nInstructions from {name}:\n{content.decode('utf-8-sig', 'replace').strip()}"
        for name, content in found
    )
    return "".join(text[:CHARACTERS_MAX].replace("\r\n", "\n") for text in texts)


def read_through_link(tree: Tree, contents: Contents, path: str) -> bytes | None:
    """Read a file, following one link inside the tree, since `CLAUDE.md` is often a link to `AGENTS.md`."""
    entry = tree.get(path)
    if entry and entry.mode == "link":
        entry = tree.get(
            posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(contents.read(entry.oid))))
        )
    return contents.read(entry.oid) if entry and entry.mode != "link" else None


def _within(prefix: str, read: Callable[[str], bytes | None]) -> Iterator[tuple[str, bytes]]:
    for directory in ("", *(f"{each}/" for each in reversed(list(parents(f"{prefix}x"))))):
        files = ((directory + name, read(directory + name)) for name in NAMES)
        yield from [(path, content) for path, content in files if content][:1]


def _above(root: Path) -> Iterator[tuple[str, bytes]]:
    """Yield instructions above the repository, but only the user's or root's: anyone can write to /tmp."""
    for depth, directory in reversed(list(enumerate(root.parents, 1))):
        owners = (root.stat().st_uid, 0)
        files = [directory / name for name in NAMES if (directory / name).is_file()]
        yield from [
            ("../" * depth + path.name, path.read_bytes()) for path in files if path.stat().st_uid in owners
        ][:1]
