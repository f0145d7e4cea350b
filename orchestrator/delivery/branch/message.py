"""This module words a lane's commit message. Messages get pushed, so they hold no secrets."""

import re

from lanes.files import PLACEHOLDER
from lanes.files.redaction import SECRET_NAME
from orchestrator.session import Lane
from orchestrator.session.writer import Session

SUBJECT_CHARACTERS_MAX = 72

_NAME = re.compile(r"(?<![\w-])(?:[\w-]+=(?!=)|--?\w[\w-]*[ \t]+(?!-))")
_VALUE = re.compile(rf"""(?:{re.escape(PLACEHOLDER)}|"(?:\\.|[^"\\])*"|'[^']*'|\\.|\S)+""", re.DOTALL)
_PASSWORD = re.compile(r"(://[^\s:/@]*:)[^\s/@]+(?=@)|(\s(?:-u ?|--(?:proxy-)?user[ =])[^\s:]+:)\S+")
_HEADER = re.compile(r"""(["']([\w-]+):[ \t]*)[^"'\n]+""")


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
    """Withhold what is a secret by its place: a login's password, and the value of a secret-like name."""
    text = _HEADER.sub(
        lambda header: header[1] + PLACEHOLDER if SECRET_NAME.search(header[2]) else header[0], text
    )
    pieces, position = list[str](), 0
    for name in _NAME.finditer(text):
        if (
            name.start() >= position
            and SECRET_NAME.search(name[0])
            and (value := _VALUE.match(text, name.end()))
        ):
            pieces += text[position : name.end()], PLACEHOLDER
            position = value.end()
    return _PASSWORD.sub(rf"\1\2{PLACEHOLDER}", "".join([*pieces, text[position:]]))
