"""Running a command is a function: `(tree, command) → (output, changes)`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

from lanes.files.tree import File, Tree


@dataclass(frozen=True, slots=True)
class Command:
    script: str
    """For bash, at the root of the lane's tree. It may be longer than the kernel allows an argument to be."""
    timeout_s: float | None = None
    """Counted from its start, not from when it began to wait for a slot."""
    on_output: Callable[[bytes], None] | None = None


@dataclass(frozen=True, slots=True)
class CommandResult:
    output: bytes
    """Standard output and standard error, interleaved."""
    status: int | None
    """The exit status, or `None` if the command ran out of time."""
    files: Mapping[str, File | None] = field(default_factory=dict)
    """The paths that now differ from the given tree, where `None` means deleted. Scratch is left out."""
    notes: tuple[str, ...] = ()
    """What the model and the user should know besides, such as the option that allows a blocked action."""
    seconds: float = 0


@dataclass(frozen=True, slots=True)
class BackendInfo:
    """How commands would run on this machine."""

    backend: Literal["overlay", "checkout"]
    confinement: str
    """The mechanism, in a few words."""
    enforces: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    advice: str | None = None
    """How to get the better back end, if this is not it."""
    refusal: str | None = None
    """Why commands are refused, if they are."""


class Workspace(Protocol):
    async def run(self, lane: str, tree: Tree, command: Command) -> CommandResult:
        """Run `command` on exactly `tree`, plus the scratch that the lane's earlier commands left.

        The caller keeps a command's changes by passing them in the next tree, and rolls them back by
        leaving them out. Cancelling ends the command's processes. Raises `UserError` if commands cannot
        be run here as configured.
        """

    async def release(self, lane: str) -> None:
        """The lane has ended: drop its scratch. Free for a lane that ran no command."""
