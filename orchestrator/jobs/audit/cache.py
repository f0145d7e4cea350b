"""Results of earlier audits. A file's result is reused while it, its imports and the files it cites are unchanged."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from lanes.files import Listing
from oplog import Finding, OsText, Store, Value, writing_to


# There is one of these for every file, and a pydantic model would take several times the memory.
@dataclass(frozen=True, slots=True)
class FileResult:
    key: str
    findings: tuple[Finding, ...] = ()
    cited: dict[OsText, str] = field(default_factory=dict)
    """This maps each other file that the findings cite to its content ID."""

    def holds(self, key: str, files: Listing) -> bool:
        return key == self.key and all(
            path in files and files[path].oid == oid for path, oid in self.cited.items()
        )


class Results(Value):
    files: dict[OsText, FileResult]


def location(store: Store, root: Path, directory: str | None, name: str) -> Path:
    return (root / directory if directory else store.directory / ".audits") / f"{name}.json"


def load(path: Path) -> dict[str, FileResult]:
    """A cache that is missing or damaged only costs requests."""
    try:
        return Results.model_validate_json(path.read_bytes()).files
    except (OSError, ValidationError):
        return {}


def update(path: Path, results: Mapping[str, FileResult]) -> None:
    with writing_to(path.parent):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, suffix=".draft")
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(Results(files={**load(path), **results}).model_dump_json(exclude_defaults=True))
        os.replace(draft, path)
