"""Reading a log, while it is being written or after a crash. Readers take no lock."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from oplog import frames
from oplog.errors import CorruptLog, UserError
from oplog.ops import Op


class Reader:
    """Streams the ops. Iterating again goes on from where it stopped, which is how a log is followed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0
        """The end of the last whole record. Anything after it is torn, or still being written."""
        self.checksum = 0
        self.seq = 0
        self._last_id = ""

    def __iter__(self) -> Iterator[Op]:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                op = self._decode(line)
                self.offset, self.seq, self._last_id = self.offset + len(line), op.seq, op.id
                yield op

    @property
    def torn_bytes(self) -> int:
        """What follows the last whole record, once all have been read."""
        return self.path.stat().st_size - self.offset

    def _decode(self, line: bytes) -> Op:
        if self.seq == 0 and (version := frames.format_of(line) or 0) > frames.FORMAT:
            message = (
                f"{self.path} is in log format {version}, and this pi-lanes reads up to {frames.FORMAT}."
            )
            raise UserError(message, hint="Upgrade pi-lanes to open a session from a newer version.")
        try:
            op, checksum = frames.decode(line, self.checksum)
        except ValidationError:
            raise self._damage("it is not a valid operation") from None
        except ValueError as error:
            raise self._damage(str(error)) from None
        if op.seq != self.seq + 1:
            raise self._damage(f"it is numbered {op.seq}")
        self.checksum = checksum
        return op

    def _damage(self, cause: str) -> CorruptLog:
        hint = f"Go on from the last sound op with `pi replay {self._last_id} --fork`." if self.seq else ""
        return CorruptLog(f"{self.path} is damaged at line {self.seq + 1}: {cause}.", hint=hint)
