"""Changes become hunks for a person to read, without their secrets and within a report's size limits."""

from collections.abc import Iterable
from dataclasses import replace

from pygit2 import Patch

from lanes.files import Contents, is_binary
from oplog import Change, CorruptLog, Entry
from orchestrator.report.model import FileDiff
from orchestrator.report.sanitizer import Sanitizer
from orchestrator.views import safe

FILE_BYTES_MAX = 4 << 20
FILE_CHARACTERS_MAX = 200_000
ALL_CHARACTERS_MAX = 20_000_000

_IN_FULL = "`pi-lanes lanes diff` prints it all."
_NEW_MODES = {"file": "Now a plain file.", "exec": "Now executable.", "link": "Now a symbolic link."}


class Diffs:
    """All diffs share one size limit, so the ones that are asked for last may be cut."""

    def __init__(self, contents: Contents, sanitizer: Sanitizer) -> None:
        self._contents = contents
        self._sanitizer = sanitizer
        self._characters_left = ALL_CHARACTERS_MAX

    def of(self, changes: Iterable[Change]) -> list[FileDiff]:
        return [self._of(change) for change in changes]

    def _of(self, change: Change) -> FileDiff:
        diff = FileDiff(self._sanitizer.clean(change.path), change.verb)
        if self._sanitizer.secret_files.hides(change.path):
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
        shown = hunks[: hunks.rfind("\n", 0, min(FILE_CHARACTERS_MAX, self._characters_left)) + 1]
        self._characters_left -= len(shown)
        notes = [_mode_note(change)]
        if old and new and (b"\r\n" in old) != (b"\r\n" in new):
            notes.append("Its line endings changed.")
        if old != new and not hunks:
            notes.append("Only withheld text changed.")
        if shown != hunks:
            notes.append(f"{'The rest' if shown else 'This diff'} is left out for size. {_IN_FULL}")
        return replace(diff, added=added, removed=removed, hunks=shown, note=" ".join(filter(None, notes)))

    def _read(self, entry: Entry | None) -> bytes:
        return self._contents.read(entry.oid) if entry else b""

    def _redacted(self, content: bytes) -> bytes:
        text = content.decode(errors="surrogateescape")
        return self._sanitizer.redact(text).encode(errors="surrogateescape")


def _mode_note(change: Change) -> str:
    before = change.before.mode if change.before else "file"
    return _NEW_MODES[change.after.mode] if change.after and change.after.mode != before else ""
