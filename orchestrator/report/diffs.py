"""Changes as hunks for a person to read, without their secrets and within a report's means."""

from collections.abc import Iterable
from dataclasses import replace

from pygit2 import Patch

from lanes.files import Contents, is_binary
from oplog import Change, CorruptLog, Entry
from orchestrator.report.model import FileDiff
from orchestrator.report.screen import Screen
from orchestrator.views import safe

FILE_BYTES_MAX = 4 << 20
FILE_CHARACTERS_MAX = 200_000
ALL_CHARACTERS_MAX = 20_000_000

_IN_FULL = "`pi-lanes lanes diff` prints it all."
_NEW_MODES = {"file": "Now a plain file.", "exec": "Now executable.", "link": "Now a symbolic link."}


class Diffs:
    """The room for hunks goes to whoever asks first."""

    def __init__(self, contents: Contents, screen: Screen) -> None:
        self._contents = contents
        self._screen = screen
        self._room = ALL_CHARACTERS_MAX

    def of(self, changes: Iterable[Change]) -> list[FileDiff]:
        return [self._of(change) for change in changes]

    def _of(self, change: Change) -> FileDiff:
        diff = FileDiff(self._screen.text(change.path), change.verb)
        if self._screen.withholds(change.path):
            return replace(diff, note="A file of this name holds secrets, so its text is withheld.")
        try:
            old, new = self._read(change.before), self._read(change.after)
        except CorruptLog as missing:
            return replace(diff, note=missing.message)
        if is_binary(old) or is_binary(new):
            return replace(diff, note=f"Binary: {len(old):,} bytes before, and {len(new):,} after.")
        if max(len(old), len(new)) > FILE_BYTES_MAX:
            return replace(diff, note=f"The file is too large to compare here. {_IN_FULL}")
        # Whole files are redacted, since a hunk from the middle of a private key looks like any other.
        patch = Patch.create_from(self._redacted(old), self._redacted(new))
        _, added, removed = patch.line_stats
        _, mark, rest = patch.data.decode(errors="surrogateescape").partition("\n@@")
        hunks = safe(mark[1:] + rest)
        shown = self._what_fits(hunks)
        notes = [
            _mode_note(change),
            "Its line endings changed." * bool(old and new and (b"\r\n" in old) != (b"\r\n" in new)),
            "Only withheld text changed." * (old != new and not hunks),
            f"{'The rest' if shown else 'This diff'} is left out for size. {_IN_FULL}" * (shown != hunks),
        ]
        return replace(diff, added=added, removed=removed, hunks=shown, note=" ".join(filter(None, notes)))

    def _read(self, entry: Entry | None) -> bytes:
        return self._contents.read(entry.oid) if entry else b""

    def _redacted(self, content: bytes) -> bytes:
        return self._screen.redact(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _what_fits(self, hunks: str) -> str:
        shown = hunks[: hunks.rfind("\n", 0, min(FILE_CHARACTERS_MAX, self._room)) + 1]
        self._room -= len(shown)
        return shown


def _mode_note(change: Change) -> str:
    before = change.before.mode if change.before else "file"
    return _NEW_MODES[change.after.mode] if change.after and change.after.mode != before else ""
