"""A workspace runs a command as a function: `(tree, command) → (output, changes)`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

from lanes.files import File, Tree


@dataclass(frozen=True, slots=True)
class Command:
    script: str
    """Bash runs the script at the root of the lane's tree. The kernel's limit on arguments does not apply."""
    timeout_s: float | None = None
    """The timeout counts from the command's start, and leaves out the wait for a free slot."""
    on_output: Callable[[bytes], None] | None = None
    start: Tree | None = None
    """The lane was given this tree, so its git has it committed. `None` leaves git as it is: at first, on the base."""


@dataclass(frozen=True, slots=True)
class CommandResult:
    output: bytes
    """The output interleaves standard output and standard error."""
    status: int | None
    """The exit status is `None` if the command timed out."""
    files: Mapping[str, File | None] = field(default_factory=dict)
    """These files now differ from the given tree, and `None` means deleted. Scratch is left out."""
    notes: tuple[str, ...] = ()
    """Notes give the model and the user further facts, such as the option that allows a blocked action."""
    seconds: float = 0
    originals: Mapping[str, File] = field(default_factory=dict)
    """Where `files` changes a file of the user's that is in no tree, such as an ignored one, this is how it was."""
    dropped: Mapping[str, str] = field(default_factory=dict)
    """The command changed these paths, and they are not scratch, but they cannot be delivered. Each has its reason."""
    setup_failed: bool = False
    """True if `setup` failed, so that the command did not run."""


@dataclass(frozen=True, slots=True)
class BackendInfo:
    """This record describes how commands would run on this machine."""

    backend: Literal["overlay", "checkout"]
    confinement: str
    """This text names the confinement mechanism in a few words."""
    enforces: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    advice: str | None = None
    """The advice says how to get the overlay back end, if it is not in use."""
    refusal: str | None = None
    """The refusal says why commands cannot run, and is `None` if they can."""


class Workspace(Protocol):
    async def run(self, lane: str, tree: Tree, command: Command) -> CommandResult:
        """Run `command` on exactly `tree`, plus the scratch that the lane's earlier commands left.

        The caller keeps a command's changes by passing them in the next tree, and rolls them back by
        leaving them out. Cancelling ends the command's processes. Raises `UserError` if commands cannot
        be run here as configured.
        """

    async def release(self, lane: str) -> None:
        """Drop the scratch of a lane that has ended. This costs nothing if the lane ran no command."""
