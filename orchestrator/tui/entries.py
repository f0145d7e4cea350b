"""A history is a list of entries. They are values, and are rendered only when the user scrolls near them."""

from dataclasses import dataclass

from oplog import Change
from orchestrator.views import Style


@dataclass(frozen=True)
class UserMessage:
    """The user typed this text or, in a lane's transcript, the lane was given it as its task."""

    text: str


@dataclass(frozen=True)
class Answer:
    markdown: str


@dataclass(frozen=True)
class Action:
    """An action is a tool call, check, merge or the like, with its output and its file changes."""

    headline: str
    style: Style = "green"
    output: str = ""
    changes: tuple[Change, ...] = ()


@dataclass(frozen=True)
class Note:
    text: str
    style: Style = "dim"


@dataclass(frozen=True)
class Question:
    """A question is never abridged, because the user has to see all that they agree to."""

    prompt: str
    subject: str = ""
    changes: tuple[Change, ...] = ()


HistoryEntry = UserMessage | Answer | Action | Note | Question
