"""Installs the peers from their registries, once for each set of versions."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

NODE_MIN = (22, 19)

Pins = Mapping[str, str]
"""Versions by package name."""


class Unavailable(Exception):
    """The harness cannot run on this machine, and is skipped."""


def from_pypi(directory: Path, pins: Pins) -> None:
    """Makes the directory a virtual environment."""

    def install() -> None:
        output(sys.executable, "-m", "venv", directory)
        output(directory / "bin/pip", "install", *(f"{name}=={version}" for name, version in pins.items()))

    _once(directory, pins, install)


def from_npm(directory: Path, pins: Pins, node: str) -> None:
    def install() -> None:
        env = {**os.environ, "PATH": path_with(node)}
        options = ("--prefix", directory, "--ignore-scripts", "--no-audit", "--no-fund")
        output("npm", "install", *options, *(f"{name}@{version}" for name, version in pins.items()), env=env)

    _once(directory, pins, install)


def node_version(node: str) -> str:
    needs = f"it needs Node {NODE_MIN[0]}.{NODE_MIN[1]} or later, on PATH or named by --node"
    if not shutil.which(node):
        raise Unavailable(needs)
    version = output(node, "--version").removeprefix("v")
    if tuple(map(int, version.split(".")[:2])) < NODE_MIN:
        raise Unavailable(f"{needs}; {node} is {version}")
    return version


def path_with(program: str) -> str:
    return os.pathsep.join((os.path.dirname(program), os.environ["PATH"]))


def describe(pins: Pins) -> str:
    return ", ".join(f"{name} {version}" for name, version in pins.items())


def output(*argv: str | Path, env: Mapping[str, str] | None = None) -> str:
    try:
        done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=900)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(str(error)) from error
    if done.returncode:
        raise Unavailable(f"{Path(argv[0]).name} failed: {' '.join(done.stderr.split())[-300:]}")
    return done.stdout.strip()


def _once(directory: Path, pins: Pins, install: Callable[[], None]) -> None:
    receipt = directory / "installed.txt"
    if not receipt.exists() or receipt.read_text() != describe(pins):
        directory.mkdir(exist_ok=True)
        install()
        receipt.write_text(describe(pins))
