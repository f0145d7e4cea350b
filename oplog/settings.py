"""The choices that a job runs under. They are logged, so a replay runs under the same ones."""

import os
from typing import Literal

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from oplog.providers import ModelSpec, ProviderSpec, RequestOptions
from oplog.values import OsText, Value


class Sandbox(Value):
    """What commands may reach beyond their lane. The defaults allow nothing."""

    model_config = ConfigDict(extra="forbid")

    backend: Literal["auto", "overlay", "checkout"] = "auto"
    confined: bool = True
    allow_network: bool = False
    allow_hosts: tuple[str, ...] = ()
    """Each is `HOST:PORT`, or the path of a Unix socket."""
    allow_read: tuple[str, ...] = ()
    allow_write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    """Commands inherit the environment variables of these names."""
    expose: tuple[str, ...] = ()
    """Lanes may see the secret files, such as `.env`, that these globs match."""
    memory_mb: PositiveInt | None = None
    """A command and its children may use this much memory. The default depends on the machine."""
    processes_max: PositiveInt | None = None
    """A command may have this many processes and threads at once. The default is above what builds use."""

    @property
    def reaches_outside(self) -> bool:
        """True if a command may have effects that rolling back its lane would not undo."""
        return not self.confined or self.allow_network or bool(self.allow_hosts or self.allow_write)


class Regenerate(Value):
    model_config = ConfigDict(extra="forbid")

    run: OsText


MergeRule = Literal["ours", "theirs", "union", "manual"] | Regenerate


class Settings(Value):
    model_config = ConfigDict(extra="forbid")

    model: str | None = None
    lane_model: str | None = None
    fallback_model: str | None = None
    request: RequestOptions = RequestOptions()
    providers: dict[str, ProviderSpec] = Field(default_factory=dict)
    models: dict[str, ModelSpec] = Field(default_factory=dict)
    """The keys are `PROVIDER/NAME`."""
    budget_usd: PositiveFloat | None = None
    budget_tokens: PositiveInt | None = None
    check: OsText | None = None
    setup: OsText | None = None
    apply: bool = True
    dry_run: bool = False
    """If true, nothing is applied by this job, or by a later one that continues its session."""
    mode: Literal["read-only", "confirm", "auto"] | None = None
    """By default confined commands run, and unconfined ones are confirmed."""
    jobs: PositiveInt = 16
    command_jobs: PositiveInt | None = None
    """The default is the number of cores."""
    depth_max: NonNegativeInt = 1
    turns_max: PositiveInt = 500
    deadline_s: PositiveFloat = 7200
    command_timeout_s: PositiveFloat = 600
    protect: tuple[OsText, ...] = ()
    """No agent may change the files that these globs match."""
    merge: dict[str, MergeRule] = Field(default_factory=dict)
    """A conflict in a file is settled by the rule of the first glob that matches it."""
    sandbox: Sandbox = Sandbox()

    def command_slots(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.command_jobs or cores or 1
