"""A session file of version 3 holds a header, then entries that each name their parent."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lanes.files.nesting import TooDeep, load_json
from oplog import Prompt, Text, UserError
from orchestrator.config.typescript_pi.schema import CamelCaseValue, first_error
from orchestrator.upkeep.importing.messages import Content, FileMessage, ImportedMessage

VERSION = 3
_WHERE = "The TypeScript Pi keeps its sessions as .jsonl files under ~/.pi/agent/sessions/."
_NOT_CONVERSATION = ("thinking_level_change", "usage", "custom", "label")


class _Header(CamelCaseValue):
    version: int = 1
    cwd: Text = ""


class _CommonFields(CamelCaseValue):
    type: Text
    id: str
    parent_id: str | None


class _MessageEntry(CamelCaseValue):
    message: FileMessage


class _Replacement(CamelCaseValue):
    content: Content


class _Edit(CamelCaseValue):
    target_id: str
    replacement: _Replacement | None


class _Names(CamelCaseValue):
    name: Text | None = None
    provider: Text = ""
    model_id: Text = ""


class Summary(CamelCaseValue):
    summary: Text
    first_kept_entry_id: str | None = None


@dataclass(eq=False)
class FileEntry:
    id: str
    parent: "FileEntry | None"
    message: ImportedMessage | None = None
    compaction: Summary | None = None
    edit: tuple[str, ImportedMessage | None] | None = None
    """An edit holds an earlier entry's ID, and the message that a model is sent in its place from here on."""
    model: str | None = None
    """This model was the chosen one as of this entry."""

    def path(self) -> list["FileEntry"]:
        """Return the entries from the root to this one."""
        entries = [self]
        while parent := entries[-1].parent:
            entries.append(parent)
        return entries[::-1]


@dataclass
class SessionFile:
    cwd: str = ""
    name: str | None = None
    entries: dict[str, FileEntry] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
    _messages: dict[str, FileMessage] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "SessionFile":
        session = cls()
        for index, (number, line) in enumerate(_lines(path)):
            try:
                read_line = session._add_entry if index else session._read_header
                read_line(_decoded(line))
            except ValueError as error:
                problem = first_error(error) if isinstance(error, ValidationError) else error
                hint = "Import a copy that ends before that line." if index else _WHERE
                raise UserError(f"{path}, line {number}: {problem}", hint=hint) from None
        if not any(entry.message for entry in session.entries.values()):
            raise UserError(f"{path} holds no conversation.", hint=_WHERE)
        return session

    @property
    def leaf(self) -> FileEntry:
        """The TypeScript Pi would go on from this entry, which is the file's last."""
        return next(reversed(self.entries.values()))

    def leaves(self) -> list[FileEntry]:
        parents = {entry.parent for entry in self.entries.values()}
        return [entry for entry in self.entries.values() if entry not in parents]

    def _read_header(self, data: Any) -> None:
        if not isinstance(data, dict) or data.get("type") != "session":
            raise ValueError("This is not the header of a TypeScript Pi session.")
        header = _Header.model_validate(data)
        if header.version != VERSION:
            is_old = header.version < VERSION
            remedy = "Opening it in the TypeScript Pi upgrades it" if is_old else "Upgrade pi-lanes"
            raise ValueError(f"The session is of version {header.version}, not {VERSION}. {remedy}.")
        self.cwd = header.cwd

    def _add_entry(self, data: Any) -> None:
        common = _CommonFields.model_validate(data)
        if common.id in self.entries:
            raise ValueError(f"An earlier entry also has the ID {common.id!r}.")
        if common.parent_id and common.parent_id not in self.entries:
            raise ValueError(f"Its parent, {common.parent_id!r}, is not among the entries before it.")
        parent = self.entries[common.parent_id] if common.parent_id else None
        entry = self.entries[common.id] = FileEntry(common.id, parent, model=parent.model if parent else None)
        match common.type:
            case "message":
                self._set_message(entry, _MessageEntry.model_validate(data).message)
            case "custom_message":
                self._set_message(entry, FileMessage.model_validate(data | {"role": "custom"}))
            case "branch_summary":
                if notes := Summary.model_validate(data).summary:
                    text = f"Notes on a branch that this conversation has left:\n\n{notes}"
                    entry.message = Prompt(text=text)
            case "compaction":
                entry.compaction = Summary.model_validate(data)
            case "context_edit":
                entry.edit = self._edited(_Edit.model_validate(data))
            case "model_change":
                chosen = _Names.model_validate(data)
                entry.model = f"{chosen.provider}/{chosen.model_id}"
            case "session_info":
                self.name = _Names.model_validate(data).name
            case kind if kind not in _NOT_CONVERSATION:
                self.left_out[f"{kind!r} record"] += 1

    def _set_message(self, entry: FileEntry, message: FileMessage) -> None:
        self._messages[entry.id], entry.message = message, message.translated(self.left_out)
        if message.role == "assistant":
            entry.model = f"{message.provider}/{message.model}"

    def _edited(self, edit: _Edit) -> tuple[str, ImportedMessage | None] | None:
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
        # orjson would refuse the lone surrogate that JavaScript leaves when it cuts text inside a pair.
        return load_json(line, json.loads)
    except TooDeep as error:
        raise ValueError(f"{str(error).capitalize()}.") from None
    except ValueError:
        raise ValueError("It is not JSON.") from None
