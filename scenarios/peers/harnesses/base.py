"""What the benchmark needs of a harness."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from ..script import Call
from ..workload import Workload

DRIVERS = Path(__file__).resolve().parent.parent / "drivers"


@dataclass(frozen=True)
class Setup:
    work: Path
    pi: str
    node: str

    @property
    def cache(self) -> Path:
        """Outlives the runs, as a user's caches do; otherwise every start would be a cold one."""
        return self.work / "cache"


@dataclass(frozen=True)
class Site:
    """The directories of one run."""

    root: Path

    @property
    def repository(self) -> Path:
        return self.root / "repository"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def temporary(self) -> Path:
        return self.root / "tmp"

    @property
    def directories(self) -> tuple[Path, ...]:
        return self.repository, self.home, self.temporary


@dataclass(frozen=True)
class Launch:
    argv: list[str | Path]
    env: dict[str, str] = field(default_factory=dict)
    open_files_max: int | None = None


class Harness(ABC):
    """Its tools are Pi's unless it says otherwise."""

    name: ClassVar[str]

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def install(self) -> str:
        """Returns the versions that will run, or raises `Unavailable`."""

    @abstractmethod
    def configure(self, site: Site, work: Workload, url: str) -> Launch: ...

    @abstractmethod
    def delegate(self, work: Workload) -> list[Call]: ...

    def read(self, path: str) -> Call:
        return Call("read", {"path": path})

    def edit(self, path: str, old: str, new: str) -> Call:
        return Call("edit", {"path": path, "edits": [{"oldText": old, "newText": new}]})

    def collect(self, site: Site, env: dict[str, str]) -> None:  # noqa: B027
        """Brings into the working tree whatever the harness left elsewhere. This is not timed."""
