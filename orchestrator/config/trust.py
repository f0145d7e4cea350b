"""A project's `.pi/lanes/` is ignored until the user approves it with `pi trust`, and again after any change."""

import os
from hashlib import sha256
from pathlib import Path
from typing import Literal

DIRECTORY = ".pi/lanes"


def user_directory() -> Path:
    return Path.home() / DIRECTORY


def files(root: Path) -> list[Path]:
    """List the files that need trust. Links to directories are followed, since the code that loads them does too."""
    if (root / DIRECTORY).resolve() == user_directory().resolve():
        return []
    found, visited = list[Path](), set[Path]()
    for directory, inner, names in os.walk(root / DIRECTORY, followlinks=True):
        visited.add(Path(directory).resolve())
        inner[:] = [
            name for name in inner if name != "__pycache__" and _is_new(Path(directory, name), root, visited)
        ]
        found += (Path(directory, name) for name in names)
    return sorted(found)


def status(root: Path) -> Literal["absent", "trusted", "untrusted", "changed"]:
    if not (present := files(root)):
        return "absent"
    if not _approval(root).exists():
        return "untrusted"
    return "trusted" if _approval(root).read_text() == fingerprint(root, present) else "changed"


def fingerprint(root: Path, present: list[Path]) -> str:
    digest = sha256()
    for path in present:
        content = path.read_bytes() if path.is_file() else b""
        digest.update(os.fsencode(path.relative_to(root)) + b"\0" + sha256(content).digest())
    return digest.hexdigest()


def approve(root: Path, seen: str) -> None:
    """Trust the files whose fingerprint is `seen`. That is what the user was shown, and they may have changed since."""
    _approval(root).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _approval(root).write_text(seen)


def _is_new(directory: Path, root: Path, visited: set[Path]) -> bool:
    return directory.resolve() not in visited and directory.resolve().is_relative_to(root)


def _approval(root: Path) -> Path:
    return user_directory() / "trusted" / sha256(os.fsencode(root)).hexdigest()
