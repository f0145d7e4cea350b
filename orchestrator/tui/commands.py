"""What each slash command does."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from oplog import UserError, listed, nearest
from orchestrator.tui.entries import Note
from orchestrator.tui.tree import TreeScreen
from orchestrator.views import summarize, table, with_program_name

if TYPE_CHECKING:
    from orchestrator.tui.sitting import Sitting

CHOOSE_A_MODEL = "Choose one with /model PROVIDER/NAME, or set PI_MODEL before you start."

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


@dataclass(frozen=True)
class Command:
    run: Callable[["Sitting", str], Awaitable[None]]
    summary: str
    takes: str = ""
    waits: bool = True
    """Whether it needs the engine to itself, and so comes after a running turn."""


def parse(text: str) -> tuple[Command, str]:
    """Text that is no command, such as one that begins with an absolute path, is for the model."""
    name, *rest = text.split(maxsplit=1)
    if not (name.startswith("/") and name[1:].isalpha()):
        return SAY, text
    if name not in COMMANDS:
        near = nearest(name, COMMANDS)
        raise UserError(f"There is no command {name}.", hint=f"The nearest is {near}. /help lists them.")
    if rest and not COMMANDS[name].takes:
        raise UserError(f"{name} takes nothing after it.")
    return COMMANDS[name], "".join(rest)


async def _say(sitting: "Sitting", text: str) -> None:
    _require_model(sitting)
    await sitting.call("starting", lambda conversation: conversation.say(text))


async def _fanout(sitting: "Sitting", goal: str) -> None:
    if not goal:
        raise UserError("/fanout needs a goal.", hint="For example: /fanout Add type hints to every module")
    _require_model(sitting)
    result = await sitting.call("starting", lambda conversation: conversation.fanout(goal))
    # The answer is on the screen already.
    summary = await sitting.look(
        lambda each: (
            summarize(each.record, replace(result, answer=""), with_program_name) if each.record else ""
        )
    )
    sitting.tell(Note(summary, "plain"))


async def _tree(sitting: "Sitting", _: str) -> None:
    if not (points := await sitting.look(lambda conversation: conversation.points())):
        raise UserError("The conversation has not begun.", hint="Say something first.")
    screen = TreeScreen(points, sitting.narrators[sitting.status.parent].calls_in_brief)
    if chosen := await sitting.view.app.push_screen_wait(screen):
        writes = await sitting.call("going back", lambda conversation: conversation.rewind(chosen))
        files = f"Restored {listed([each.path for each in writes])}." if writes else "No file had to change."
        sitting.tell(Note(f"Now just after op {chosen}. {files}", "cyan"))


async def _undo(sitting: "Sitting", _: str) -> None:
    await sitting.call("undoing", lambda conversation: conversation.undo_last())


async def _compact(sitting: "Sitting", _: str) -> None:
    await sitting.call("compacting", lambda conversation: conversation.compact())


async def _model(sitting: "Sitting", name: str) -> None:
    if name:
        await sitting.look(lambda conversation: conversation.use_model(name))
        await sitting.catch_up()
    _require_model(sitting)
    sitting.tell(Note(f"The model is {sitting.status.model}."))


async def _new(sitting: "Sitting", _: str) -> None:
    await sitting.look(lambda conversation: conversation.new())
    await sitting.begin_again()
    sitting.tell(Note("A new conversation. Your files are as they were."))


async def _help(sitting: "Sitting", _: str) -> None:
    commands = [(f"{name} {command.takes}", command.summary) for name, command in COMMANDS.items()]
    sitting.tell(Note("\n".join(table([*commands, ("", ""), *KEYS])), "plain"))


async def _quit(sitting: "Sitting", _: str) -> None:
    sitting.view.app.exit()


def _require_model(sitting: "Sitting") -> None:
    if not sitting.status.model:
        raise UserError("No model is chosen.", hint=CHOOSE_A_MODEL)


SAY = Command(_say, "take a turn", "TEXT")
COMMANDS = {
    "/fanout": Command(_fanout, "divide a goal among lanes that know this conversation", "GOAL"),
    "/tree": Command(_tree, "go to an earlier point, files included"),
    "/undo": Command(_undo, "undo the last file change"),
    "/compact": Command(_compact, "replace the context with a summary"),
    "/model": Command(_model, "show the model, or change it", "[PROVIDER/NAME]"),
    "/new": Command(_new, "begin a new conversation"),
    "/help": Command(_help, "show this", waits=False),
    "/quit": Command(_quit, "leave; `pi -c` continues", waits=False),
}
