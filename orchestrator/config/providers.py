"""Providers and keys from the TypeScript Pi's `models.json`, and the secrets that a job must withhold."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.files.redaction import Redactor, known_secrets, secrets_in_files
from lanes.git import Repository
from lanes.git.committed import committed_texts
from lanes.git.secret_history import past_secret_files
from oplog import Blobs, ModelSpec, ProviderSpec, Settings, Snapshot

if TYPE_CHECKING:
    from orchestrator.config.typescript_pi.catalogue import Catalogue


def providers() -> tuple[dict[str, ProviderSpec], dict[str, ModelSpec]]:
    found = _catalogue()
    return (found.providers, found.models) if found else ({}, {})


def stored_keys() -> Mapping[str, str]:
    """Return the file's keys by variable name. Settings are logged, so they hold only those names."""
    found = _catalogue()
    return found.keys if found else {}


def remarks() -> list[str]:
    """List what in `models.json` does not work here as it does in the TypeScript Pi."""
    found = _catalogue()
    return [f"{found.path}: {remark}" for remark in found.remarks] if found else []


def redactor_for(
    repository: Repository, blobs: Blobs, base: Snapshot, directories: Iterable[str], settings: Settings
) -> Redactor:
    """Withhold the secrets of the environment, of `directories` and of git's history, unless `base` has committed them."""
    present = known_secrets(repository.root, directories, settings, keys=stored_keys())
    past = secrets_in_files(past_secret_files(repository, base.head))
    return Redactor([*present, *past], partial(committed_texts, repository, blobs, base))


def _catalogue() -> "Catalogue | None":
    directory = os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"
    path = os.path.join(os.path.expanduser(directory), "models.json")
    if not os.path.isfile(path):
        return None
    # Every job looks for this file, and users who have none should not pay for its parser.
    from orchestrator.config.typescript_pi.catalogue import Catalogue

    return Catalogue.read(Path(path))
