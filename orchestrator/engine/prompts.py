"""What the engine says to a model, apart from tool results."""

import re
from collections.abc import Sequence

from oplog import Conflict, LaneSpec, exit_status, listed, ops

SYSTEM = """\
You are a coding agent in a private copy of a git repository. Paths are relative to its root. \
Your changes to files are saved and delivered for you, so do not commit.
Read a file before you edit it. Make independent tool calls together. Keep to the task, follow \
the code's conventions, and verify your work where you can.
To finish, answer without a tool call: say briefly what you did, and what you could not do."""

SYSTEM_WITH_LANES = f"""{SYSTEM}

A large job is divided among lanes: copies of you that inherit this conversation and work in \
parallel, each on its own copy of the files. If the latest assignment names you as a lane, do only \
that assignment: the rest of the conversation is background."""

_PLANNING = """\
You are the planner. Explore only as far as you need to divide the work, then call fanout once.
- Fix the interfaces first: exact names, signatures and conventions go in the brief, as lanes cannot talk.
- Divide by file ownership, so that no two lanes edit one file. Use `after` only where a lane needs \
another's result.
- Give the project's test command as `check`.
"""
CONFLICT_CHARACTERS_MAX = 12_000
STILL_MARKED = "You answered without settling this."
NOT_MARKED = "Your change to it was left out. Make it again, in a way that fits."
CAUGHT_UP = (
    "Your files now hold the final work of the lanes before you. Check that yours still fits, then answer."
)
SETUP_FAILED = (
    "Your last command did not run, because the set-up before it failed. Run it again, or say what is wrong."
)
GO_ON = "You were stopped before you had finished. Go on with your task."


def orientation(repo_map: str | None, directory: str) -> list[str]:
    parts = [
        repo_map and f"The repository:\n{repo_map.rstrip()}",
        directory and f"The user is in {directory}",
    ]
    return [part for part in parts if part]


def planning(orientation: Sequence[str], if_indivisible: str, goal: str) -> str:
    return "\n\n".join([*orientation, _PLANNING + if_indivisible, f"Goal: {goal}"])


def assignment(spec: LaneSpec, brief: str, *, again: bool) -> str:
    """Tell a lane its task. The task comes last, where a model heeds it most."""
    role = (
        f"Lane {spec.name}, you have a new task."
        if again
        else f"You are now lane {spec.name}, not the planner."
    )
    unnamed = [path for path in spec.files if path not in spec.task]
    parts = [
        f"{role} Do only the task below, with your own tool calls; other lanes do the rest.",
        brief and f"Brief: {brief}",
        spec.after and f"Your files include the work of: {listed(spec.after)}.",
        unnamed and f"Your files: {listed(spec.files, 200)}",
        spec.check and f"When you answer, this must pass: {spec.check}",
        f"Task: {spec.task}",
    ]
    return "\n\n".join(part for part in parts if part)


def check_failed(checked: ops.Checked, blame: str) -> str:
    failure = f"The check `{checked.command}` failed ({exit_status(checked.status)}):\n{checked.output}"
    return "\n\n".join(
        filter(None, [failure, blame, "Fix the cause without weakening the check or its tests, then answer."])
    )


def failed_before(baseline: ops.Checked) -> str:
    return f"It already failed before any change, so no lane need be at fault. Back then:\n{baseline.output[-1000:]}"


def suspects(touched: Sequence[tuple[str, Sequence[str]]]) -> str:
    lanes = listed([f"{name} ({listed(paths, 5)})" for name, paths in touched])
    return f"These lanes changed the files that it names: {lanes}." if touched else ""


def undone(paths: str) -> str:
    return f"The user has undone your last change, to {paths}."


def conflicts(shown: Sequence[tuple[Conflict, str]], rivals: Sequence[LaneSpec]) -> str:
    tasks = [f"- {spec.name}: {(spec.task or spec.run or '')[:600]}" for spec in rivals[-5:]]
    places = "\n\n".join(
        f"{conflict.path}: {conflict.reason}\n{detail}".rstrip() for conflict, detail in shown
    )
    parts = [
        "Your files now include the other lanes' work, and it conflicts with yours.",
        tasks and "\n".join(["They had these tasks:", *tasks]),
        places[:CONFLICT_CHARACTERS_MAX],
        len(places) > CONFLICT_CHARACTERS_MAX
        and f"[Cut.] All are in: {listed([each.path for each, _ in shown], 200)}.",
        "In conflict markers, `ours` is their work and `theirs` is yours. Change these files so that both intentions "
        "hold and no marker remains, then answer.",
    ]
    return "\n\n".join(part for part in parts if part)


def excerpt(marked: str) -> str:
    """Return only the marked conflicts of a file."""
    return "\n".join(re.findall(r"^<{7} ours.*?^>{7} theirs[^\n]*", marked, re.MULTILINE | re.DOTALL))
