"""Running a command on a lane's tree, with a result that is fit to log and to show to a model."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from itertools import islice

from lanes.files import File, Tree, gains_placeholder, is_git_directory, placeholder_objection
from lanes.tools.paths import FileAccess
from lanes.workspace import Command, CommandResult, Workspace
from oplog import Change, Entry, content_id
from oplog.writer import Journal

HEAD_CHARACTERS = 4_000
TAIL_CHARACTERS = 12_000
DROPPED_SHOWN_MAX = 20

SCRATCH_LOST = (
    "What earlier commands installed, built or committed was discarded. The repository's files are intact."
)


@dataclass(frozen=True)
class CompletedCommand:
    printed: str
    """The output is redacted, and its middle is cut if it is long."""
    saved_output: str | None
    """If the output was cut, this names the blob that holds all of it."""
    notes: tuple[str, ...]
    status: int | None
    seconds: float
    changes: tuple[Change, ...] = ()
    objection: str | None = None
    """If the command's changes were rolled back, this says why."""
    dropped: dict[str, str] | None = None
    setup_failed: bool = False

    @property
    def output(self) -> str:
        return "\n".join(filter(None, [self.printed, *(f"[{note}]" for note in self.notes)]))


@dataclass(frozen=True)
class CommandRunner:
    workspace: Workspace
    files: FileAccess
    journal: Journal
    permit: Callable[[str, str], Awaitable[None]]
    """Given a lane's ID and a command, this raises `UserError` unless the command may run."""
    notify: Callable[[str], None]

    async def run(
        self, lane: str, tree: Tree, command: Command, *, scratch_lost: bool = False
    ) -> CompletedCommand:
        """Run a command for its changes. They take effect only once the caller has logged them."""
        result = await self._execute(lane, tree, command)
        in_git = {path for path in result.files if any(map(is_git_directory, path.split("/")))}
        files = {path: file for path, file in result.files.items() if path not in in_git}
        done = await self.complete(result)
        if scratch_lost:
            done = replace(done, notes=(*done.notes, SCRATCH_LOST))
        if objection := self._objection(lane, tree, files):
            return replace(done, notes=(*done.notes, f"Rolled back: {objection}"), objection=objection)
        # The log must be able to rebuild a changed file that is in no snapshot.
        await self.files.contents.keep(*(file.content for file in result.originals.values()))
        before = {path: Entry(file.mode, content_id(file.content)) for path, file in result.originals.items()}
        versions = {path: (tree.get(path) or before.get(path), file) for path, file in files.items()}
        notes = [
            f"Not kept: {path} ({reason})"
            for path, reason in islice(result.dropped.items(), DROPPED_SHOWN_MAX)
        ]
        changes = await self.files.contents.store(versions)
        return replace(
            done, changes=changes, notes=(*done.notes, *notes), dropped=dict(result.dropped) or None
        )

    async def check(self, lane: str, tree: Tree, command: Command) -> CompletedCommand:
        """Run a command for its exit status, and drop what it does to the files."""
        return await self.complete(await self._execute(lane, tree, command))

    async def complete(self, result: CommandResult) -> CompletedCommand:
        """Redact a command's output, and cut it to a size that a model can read."""
        output, saved = self.files.redact(result.output.decode(errors="replace")), None
        if len(output) > HEAD_CHARACTERS + TAIL_CHARACTERS:
            [saved] = await self.files.contents.keep(output.encode())
            lines = output.count("\n")
            gap = f'[Cut. All {lines} lines can be paged through with read, at the path "output:{saved}".]'
            output = f"{output[:HEAD_CHARACTERS]}\n{gap}\n{output[-TAIL_CHARACTERS:]}"
        return CompletedCommand(
            output.rstrip("\n"),
            saved,
            result.notes,
            result.status,
            round(result.seconds, 3),
            setup_failed=result.setup_failed,
        )

    async def _execute(self, lane: str, tree: Tree, command: Command) -> CommandResult:
        await self.journal.sync()
        result = await self.workspace.run(lane, tree, command)
        for note in result.notes:
            self.notify(note)
        return result

    def _objection(self, lane: str, tree: Tree, files: Mapping[str, File | None]) -> str | None:
        """Say why a command's changes are refused, if they are. One refused file rolls all of them back."""
        for path, file in files.items():
            if objection := self.files.objection(lane, path):
                return objection
            if file and gains_placeholder(b"", file.content):
                before = tree.get(path)
                if gains_placeholder(self.files.contents.read(before.oid) if before else b"", file.content):
                    return placeholder_objection(path)
        return None
