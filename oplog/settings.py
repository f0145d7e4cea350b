"""The choices that a job runs under. They are logged, so a replay runs under the same ones."""

from typing import Literal

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from oplog.providers import ModelSpec, ProviderSpec, Tuning
from oplog.values import OsText, Value


class Sandbox(Value):
    """What commands may reach beyond their lane. The defaults allow nothing."""

    model_config = ConfigDict(extra="forbid")

    backend: Literal["auto", "overlay", "checkout"] = "auto"
    confined: bool = True
    allow_network: bool = False
    allow_hosts: tuple[str, ...] = ()
    """`HOST:PORT`, or the path of a Unix socket."""
    allow_read: tuple[str, ...] = ()
    allow_write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    """Names of environment variables to pass on."""
    expose: tuple[str, ...] = ()
    """Globs of secret files, such as `.env`, that lanes may see."""

    @property
    def reaches_outside(self) -> bool:
        """Whether a command may have effects that rolling back its lane would not take back."""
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
    request: Tuning = Tuning()
    providers: dict[str, ProviderSpec] = Field(default_factory=dict)
    models: dict[str, ModelSpec] = Field(default_factory=dict)
    """By `PROVIDER/NAME`."""
    budget_usd: PositiveFloat | None = None
    budget_tokens: PositiveInt | None = None
    check: OsText | None = None
    setup: OsText | None = None
    apply: bool = True
    mode: Literal["read-only", "confirm", "auto"] | None = None
    """By default confined commands run, and unconfined ones are confirmed."""
    jobs: PositiveInt = 16
    command_jobs: PositiveInt | None = None
    """By default, the number of cores."""
    depth_max: NonNegativeInt = 1
    turns_max: PositiveInt = 500
    deadline_s: PositiveFloat = 7200
    command_timeout_s: PositiveFloat = 600
    protect: tuple[OsText, ...] = ()
    """Globs of files that no agent may change."""
    merge: dict[str, MergeRule] = Field(default_factory=dict)
    """For conflicts in the files that each glob matches. The first that does decides."""
    sandbox: Sandbox = Sandbox()
