"""What a history is made of. Entries are values, and are drawn only when someone scrolls near them."""

from dataclasses import dataclass

from oplog import Change
from orchestrator.views import Style


@dataclass(frozen=True)
class Said:
    """By the user or, in a lane's transcript, to the lane."""

    text: str


@dataclass(frozen=True)
class Answer:
    markdown: str


@dataclass(frozen=True)
class Step:
    """Something that was done, with what it printed and what it changed."""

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
    """Never abridged: the user has to see all that they agree to."""

    prompt: str
    subject: str = ""
    changes: tuple[Change, ...] = ()


Entry = Said | Answer | Step | Note | Question
