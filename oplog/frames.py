"""One op as one line of JSON, chained to the line before it by a checksum."""

import re
from functools import cache
from zlib import crc32

from pydantic import TypeAdapter

from oplog.ops import Op

FORMAT = 2
ENVELOPE = re.compile(
    rb'\{(?:"format":\d+,)?"seq":\d+,"id":"(?P<id>\w*)","lane":"(?P<lane>\w*)","at":"[^"]*","kind":"(?P<kind>\w*)"'
)
"""Every line begins like this, so a search for an ID or a kind need not parse the JSON."""
_SUM_BYTES = len(b',"sum":"00000000"}\n')
_FORMAT_FIELD = re.compile(rb'\{\s*"format":\s*(\d+)')


def encode(op: Op, checksum: int) -> tuple[bytes, int]:
    """Return the op's line, and the checksum that the next line continues from."""
    body = op.__pydantic_serializer__.to_json(op, exclude_none=True)[:-1]
    if checksum == 0 and op.seq == 1:
        body = b'{"format":%d,%b' % (FORMAT, body[1:])
    checksum = crc32(body, checksum)
    return body + _ending(checksum), checksum


def verify(line: bytes, checksum: int) -> int | None:
    """Return the checksum that the next line continues from, or `None` if this line is damaged."""
    checksum = crc32(line[:-_SUM_BYTES], checksum)
    return checksum if line.endswith(_ending(checksum)) else None


def parse(line: bytes) -> Op:
    op: Op = _ops().validator.validate_json(line)
    return op


def format_of(first_line: bytes) -> int | None:
    """Read the format number without parsing the line, since a later format may change everything else."""
    found = _FORMAT_FIELD.match(first_line)
    return int(found[1]) if found else None


def _ending(checksum: int) -> bytes:
    return b',"sum":"%08x"}\n' % checksum


@cache
def _ops() -> TypeAdapter[Op]:
    adapter = TypeAdapter[Op](Op)
    adapter.rebuild()
    return adapter
