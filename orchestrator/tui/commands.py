"""This module parses the slash commands, which `Controller` runs, and lists them with the keys for /help."""

from oplog import UserError, nearest
from orchestrator.views import table

COMMANDS = {
    "/fanout": ("GOAL", "divide a goal among lanes that know this conversation"),
    "/tree": ("", "go to an earlier point, files included"),
    "/undo": ("", "undo the last file change"),
    "/compact": ("", "replace the context with a summary"),
    "/model": ("[PROVIDER/NAME]", "show the model, or change it"),
    "/new": ("", "begin a new conversation"),
    "/help": ("", "show this"),
    "/quit": ("", "leave; `pi -c` continues"),
}
"""Each command has the argument that it takes, if any, and a summary."""

KEYS = (
    ("Enter", "send; during a turn, steer it"),
    ("Ctrl-J, or \\ Enter", "new line"),
    ("Tab", "complete a path or a command"),
    ("↑ ↓", "earlier messages"),
    ("PgUp PgDn", "scroll"),
    ("Ctrl-C", "interrupt; twice at an empty prompt, quit"),
    ("Ctrl-D", "quit"),
    ("Ctrl-R", "undo the last file change"),
    ("Ctrl-L", "clear the screen, and keep the context"),
    ("Ctrl-O", "go to the lanes, and back"),
    ("Ctrl-T", "show output and diffs in full, or abridged"),
)


def parse(text: str) -> tuple[str | None, str]:
    """Return the command and its argument. Other text, such as `/etc/hosts is wrong`, has no command."""
    name, *rest = text.split(maxsplit=1)
    if not (name.startswith("/") and name[1:].isalpha()):
        return None, text
    if name not in COMMANDS:
        near = nearest(name, COMMANDS)
        raise UserError(f"There is no command {name}.", hint=f"The nearest is {near}. /help lists them.")
    if rest and not COMMANDS[name][0]:
        raise UserError(f"{name} takes nothing after it.")
    return name, "".join(rest)


def help_text() -> str:
    commands = [(f"{name} {argument}", summary) for name, (argument, summary) in COMMANDS.items()]
    return "\n".join(table([*commands, ("", ""), *KEYS]))
