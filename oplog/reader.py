"""Reading a log, while it is being written or after a crash. Readers take no lock."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from oplog import frames
from oplog.errors import CorruptLog, UserError
from oplog.migrations import upgraded_from_1
from oplog.ops import Op


class Reader:
    """Streams the ops. Iterating again goes on from where it stopped, which is how a log is followed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0
        """The last whole line ends here. Anything after it is torn by a crash, or still being written."""
        self.checksum = 0
        self.seq = 0
        self.format = frames.FORMAT
        self._last_line = b""

    def __iter__(self) -> Iterator[Op]:
        before = self._last_line
        for line in self.lines():
            try:
                op = frames.parse(line)
            except ValidationError:
                raise self._damage(self.seq, "it is not a valid operation", before) from None
            if op.seq != self.seq:
                raise self._damage(self.seq, f"it is numbered {op.seq}", before)
            before = line
            yield upgraded_from_1(op) if self.format == 1 else op

    def lines(self) -> Iterator[bytes]:
        """Yield the stored lines, with their checksums verified but their JSON not parsed."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                if self.seq == 0:
                    self.format = frames.format_of(line) or 0
                if self.format > frames.FORMAT:
                    message = f"{self.path} is in log format {self.format}, and this pi-lanes reads up to {frames.FORMAT}."
                    raise UserError(message, hint="Upgrade pi-lanes to open a session from a newer version.")
                if (checksum := frames.verify(line, self.checksum)) is None:
                    raise self._damage(self.seq + 1, "its checksum does not match", self._last_line)
                self.offset, self.seq = self.offset + len(line), self.seq + 1
                self.checksum, self._last_line = checksum, line
                yield line

    @property
    def last_id(self) -> str:
        return frames.parse(self._last_line).id

    @property
    def torn_bytes(self) -> int:
        """Count the bytes after the last whole line. Call this once all lines have been read."""
        return self.path.stat().st_size - self.offset

    def _damage(self, number: int, cause: str, intact_line: bytes) -> CorruptLog:
        hint = "Nothing before it can be saved. `pi gc --unapplied` drops the session."
        if intact := frames.ENVELOPE.match(intact_line):
            hint = f"Go on from the last sound op with `pi replay {intact['id'].decode()} --fork`."
        return CorruptLog(f"{self.path} is damaged at line {number}: {cause}.", hint=hint)
