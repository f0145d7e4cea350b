"""Reading a session of version 3: a header, then entries that each name their parent."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from oplog import Prompt, Text, UserError
from orchestrator.config.typescript_pi.shapes import Shape, first_fault
from orchestrator.upkeep.importing.messages import Content, Message, Said

VERSION = 3
_WHERE = "The TypeScript Pi keeps its sessions as .jsonl files under ~/.pi/agent/sessions/."
_NOT_CONVERSATION = ("thinking_level_change", "usage", "custom", "label")


class _Header(Shape):
    version: int = 1
    cwd: Text = ""


class _Link(Shape):
    type: Text
    id: str
    parent_id: str | None


class _Spoken(Shape):
    message: Message


class _Replacement(Shape):
    content: Content


class _Edit(Shape):
    target_id: str
    replacement: _Replacement | None


class _Labels(Shape):
    name: Text | None = None
    provider: Text = ""
    model_id: Text = ""


class Summary(Shape):
    summary: Text
    first_kept_entry_id: str | None = None


@dataclass(eq=False)
class Entry:
    id: str
    parent: "Entry | None"
    said: Said | None = None
    compaction: Summary | None = None
    edit: tuple[str, Said | None] | None = None
    """An earlier entry's ID, and what a model is sent in its place from here on."""
    model: str | None = None
    """The one that was chosen by then."""

    def path(self) -> list["Entry"]:
        """From its root."""
        entries = [self]
        while parent := entries[-1].parent:
            entries.append(parent)
        return entries[::-1]


@dataclass
class SessionFile:
    cwd: str = ""
    name: str | None = None
    entries: dict[str, Entry] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
    _messages: dict[str, Message] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "SessionFile":
        session = cls()
        for index, (number, line) in enumerate(_lines(path)):
            try:
                (session._add if index else session._open)(_decoded(line))
            except ValueError as error:
                fault = first_fault(error) if isinstance(error, ValidationError) else error
                hint = "Import a copy that ends before that line." if index else _WHERE
                raise UserError(f"{path}, line {number}: {fault}", hint=hint) from None
        if not any(entry.said for entry in session.entries.values()):
            raise UserError(f"{path} holds no conversation.", hint=_WHERE)
        return session

    @property
    def leaf(self) -> Entry:
        """Where the TypeScript Pi would go on."""
        return next(reversed(self.entries.values()))

    def leaves(self) -> list[Entry]:
        parents = {entry.parent for entry in self.entries.values()}
        return [entry for entry in self.entries.values() if entry not in parents]

    def _open(self, data: Any) -> None:
        if not isinstance(data, dict) or data.get("type") != "session":
            raise ValueError("This is not the header of a TypeScript Pi session.")
        header = _Header.model_validate(data)
        if header.version != VERSION:
            remedy = (
                "Opening it in the TypeScript Pi upgrades it"
                if header.version < VERSION
                else "Upgrade pi-lanes"
            )
            raise ValueError(f"The session is of version {header.version}, not {VERSION}. {remedy}.")
        self.cwd = header.cwd

    def _add(self, data: Any) -> None:
        link = _Link.model_validate(data)
        if link.id in self.entries:
            raise ValueError(f"An earlier entry also has the ID {link.id!r}.")
        if link.parent_id and link.parent_id not in self.entries:
            raise ValueError(f"Its parent, {link.parent_id!r}, is not among the entries before it.")
        parent = self.entries[link.parent_id] if link.parent_id else None
        entry = self.entries[link.id] = Entry(link.id, parent, model=parent.model if parent else None)
        match link.type:
            case "message":
                self._hear(entry, _Spoken.model_validate(data).message)
            case "custom_message":
                self._hear(entry, Message.model_validate(data | {"role": "custom"}))
            case "branch_summary":
                if notes := Summary.model_validate(data).summary:
                    entry.said = Prompt(text=f"Notes on a branch that this conversation has left:\n\n{notes}")
            case "compaction":
                entry.compaction = Summary.model_validate(data)
            case "context_edit":
                entry.edit = self._edited(_Edit.model_validate(data))
            case "model_change":
                chosen = _Labels.model_validate(data)
                entry.model = f"{chosen.provider}/{chosen.model_id}"
            case "session_info":
                self.name = _Labels.model_validate(data).name
            case kind if kind not in _NOT_CONVERSATION:
                self.left_out[f"{kind!r} record"] += 1

    def _hear(self, entry: Entry, message: Message) -> None:
        self._messages[entry.id], entry.said = message, message.translated(self.left_out)
        if message.role == "assistant":
            entry.model = f"{message.provider}/{message.model}"

    def _edited(self, edit: _Edit) -> tuple[str, Said | None] | None:
        if edit.replacement is None:
            return edit.target_id, None
        if message := self._messages.get(edit.target_id):
            edited = message.model_copy(update={"content": edit.replacement.content})
            return edit.target_id, edited.translated(self.left_out)
        return None


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    try:
        with path.open("rb") as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.", hint=_WHERE) from None


def _decoded(line: bytes) -> Any:
    try:
        # Not orjson, which refuses the half of a surrogate pair that JavaScript leaves of a cut text.
        return json.loads(line)
    except (ValueError, RecursionError):
        raise ValueError("It is not JSON.") from None
