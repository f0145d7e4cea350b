"""Finding the tree's own paths in a command's output."""

import re
from collections.abc import Iterable

_NAME_CHARACTER = r"[\w/-]"
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


def mentioned(paths: Iterable[str], text: str, root: str = "") -> list[str]:
    """List the paths that `text` names whole, so that `audio.py` and `lib/io.py` do not count as `io.py`."""
    text = _COLOUR.sub("", text)
    # A path may also be written from the repository's root, from `./` or, in a diff, from `a/` or `b/`.
    start = rf"(?<![\w/.-])(?:{re.escape(root)}/|\./|(?<=[-+]{{3}} )[ab]/)?"
    return [
        path
        for path in paths
        if path in text and re.search(rf"{start}{re.escape(path)}(?!\.?{_NAME_CHARACTER})", text)
    ]
