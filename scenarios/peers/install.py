"""Installs the peers from their registries, at the versions given."""

import subprocess
from collections.abc import Mapping
from pathlib import Path


class Unavailable(Exception):
    """The harness cannot run on this machine, and is skipped."""


def output(*argv: str | Path, env: Mapping[str, str] | None = None) -> str:
    try:
        done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=900)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(str(error)) from error
    if done.returncode:
        raise Unavailable(f"{Path(argv[0]).name} failed: {done.stderr.strip()[-300:]}")
    return done.stdout.strip()
