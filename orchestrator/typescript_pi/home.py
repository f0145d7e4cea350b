"""The TypeScript Pi's own directory. Every job looks here, so a user without one must not pay for it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from oplog.providers import ModelSpec, ProviderSpec

if TYPE_CHECKING:
    from orchestrator.typescript_pi.catalogue import Catalogue


def providers() -> tuple[dict[str, ProviderSpec], dict[str, ModelSpec]]:
    """Those of `models.json`, and their models. A key in the file goes into this process's environment."""
    found = _catalogue()
    return (found.providers, found.models) if found else ({}, {})


def remarks() -> list[str]:
    """What in `models.json` does not work here as it does there."""
    found = _catalogue()
    return [f"{found.path}: {remark}" for remark in found.remarks] if found else []


def _catalogue() -> "Catalogue | None":
    directory = os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"
    path = os.path.join(os.path.expanduser(directory), "models.json")
    if not os.path.isfile(path):
        return None
    from orchestrator.typescript_pi.catalogue import Catalogue

    return Catalogue.read(Path(path))
