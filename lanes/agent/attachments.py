"""Files that a prompt refers to. The log holds the reference, and only a request holds the text."""

from collections.abc import Callable, Iterable
from weakref import WeakKeyDictionary

from lanes.files import Base, Contents, TextView
from oplog import Excerpt, History, Prompt, storable

LEAD_IN_BYTES = 16_000
"""This much before an excerpt is redacted with it, in case the excerpt begins inside a private key."""


def excerpt_text(excerpt: Excerpt, base: Base, contents: Contents, redact: Callable[[str], str]) -> str:
    content = contents.read(base.files[excerpt.path].oid)
    lead_in = content[max(0, excerpt.start - LEAD_IN_BYTES) : excerpt.start]
    text = redact(TextView(lead_in + content[excerpt.start : excerpt.end]).text)
    return text.split("\n", lead_in.count(b"\n"))[-1]


class Attachments:
    """Puts the text of attached files into a history. The result is cached for as long as the lane runs."""

    def __init__(self, base: Base, contents: Contents, redact: Callable[[str], str]) -> None:
        self._base, self._contents, self._redact = base, contents, redact
        self._by_lane: dict[str, WeakKeyDictionary[History, History]] = {}

    def expand(self, lane: str, history: History) -> History:
        done = self._by_lane.setdefault(lane, WeakKeyDictionary())
        pending, node = [], history
        while node.earlier and node not in done:
            pending.append(node)
            node = node.earlier
        expanded = done.get(node) or History()
        for node in reversed(pending):
            message = node.last
            assert message
            if isinstance(message, Prompt) and message.attached:
                message = Prompt(text="".join([*self._files(message.attached), message.text]))
            expanded = done[node] = expanded.then(message)
        return expanded

    def release(self, lane: str) -> None:
        self._by_lane.pop(lane, None)

    def _files(self, excerpts: Iterable[Excerpt]) -> Iterable[str]:
        for excerpt in excerpts:
            text = excerpt_text(excerpt, self._base, self._contents, self._redact)
            part = f' from_line="{excerpt.line}"' if excerpt.line > 1 else ""
            yield f'<file path="{storable(excerpt.path)}"{part}>\n{text}\n</file>\n\n'
