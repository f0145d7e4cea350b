"""This module words a lane's commit message. Messages get pushed, so they hold no secrets."""

import re

from lanes.files import PLACEHOLDER
from lanes.files.redaction import SECRET_NAME
from orchestrator.session import Lane
from orchestrator.session.writer import Session

SUBJECT_CHARACTERS_MAX = 72

_NAME = re.compile(r"(?<![\w-])([\w-]+)=(?!=)")
_VALUE = re.compile(rf"""(?:{re.escape(PLACEHOLDER)}|"(?:\\.|[^"\\])*"|'[^']*'|\\.|\S)+""", re.DOTALL)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)[^\s/@]+(?=@)")


def commit_message(session: Session, lane: Lane) -> str:
    # The whole text is redacted first, since a secret that has been cut short is not recognised.
    task = _without_credentials(
        session.redact((lane.spec.task or lane.spec.run or "").replace("\0", ""))
    ).strip()
    name = session.redact(lane.name)
    subject = f"{name}: {task.partition(chr(10))[0]}"
    if len(subject) > SUBJECT_CHARACTERS_MAX:
        subject = subject[: SUBJECT_CHARACTERS_MAX - 3] + "..."
    body = [task] if subject != f"{name}: {task}" else []
    return "\n\n".join([subject, *body, f"Pi-Session: {session.state.id}\nPi-Lane: {lane.id}\n"])


def _without_credentials(text: str) -> str:
    """Withhold what is a secret by its place: a password in a URL, and the value of a secret-like name."""
    pieces, position = list[str](), 0
    for name in _NAME.finditer(text):
        if (
            name.start() >= position
            and SECRET_NAME.search(name[1])
            and (value := _VALUE.match(text, name.end()))
        ):
            pieces += text[position : name.end()], PLACEHOLDER
            position = value.end()
    return _URL_PASSWORD.sub(rf"\1{PLACEHOLDER}", "".join([*pieces, text[position:]]))
