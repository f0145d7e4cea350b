"""Bringing the ops of an older log up to the current format, as they are read. The file itself is never rewritten."""

import re

from oplog import ops

_SAVED_OUTPUT = re.compile(r'\[Cut\. All \d+ lines .* "output:([0-9a-f]{40})"\.\]')
_PAGED = re.compile(r"^\[(Lines \d+-\d+ of \d+\. Go on|This line is cut)", re.MULTILINE)


def upgraded_from_1(op: ops.Op) -> ops.Op:
    """Format 1 said that an output was cut only in the words that the model read. Put that into fields."""
    if isinstance(op, ops.Performed) and "\n[" in (text := op.result.text):
        saved = _SAVED_OUTPUT.search(text) if op.status is not None or op.seconds else None
        if saved or _PAGED.search(text):
            result = op.result.model_copy(update={"truncated": True})
            return op.model_copy(update={"result": result, "saved_output": saved[1] if saved else None})
    elif isinstance(op, ops.Ran | ops.Checked) and (saved := _SAVED_OUTPUT.search(op.output)):
        return op.model_copy(update={"saved_output": saved[1]})
    return op
