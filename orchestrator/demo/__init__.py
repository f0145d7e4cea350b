"""`pi demo` runs a scenario: a small repository, a goal, and a script for the model."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lanes.files.nesting import load_toml
from lanes.git.repository import git
from oplog import UserError, Value
from orchestrator.demo.server import ScriptRequest, Turn, serving

THINKING_S = 0.15
"""Each reply takes this long, so that the user can see lanes running side by side."""


class Scenario(Value):
    goal: str
    files: dict[str, str]
    script: dict[str, list[str | list[dict[str, Any]]]]
    """This maps each lane's name, including `parent`, to its turns."""

    @property
    def settings(self) -> dict[str, Any]:
        """Return the settings for the demo. They override the user's own, which could change how it runs."""
        unset = dict.fromkeys(("lane_model", "fallback_model", "budget_usd", "check", "setup", "mode"))
        return {"model": "openai-chat/scripted", "apply": True, **unset}

    def turn(self, request: ScriptRequest) -> Turn:
        time.sleep(THINKING_S)
        turns = self.script.get(request.lane, [])
        return turns[request.turn] if request.turn < len(turns) else "The script has nothing more to say."


@contextmanager
def set_up_scenario(name: str) -> Iterator[tuple[Scenario, Path, str]]:
    """Commit the scenario's files to a new repository, and serve its script at the URL that is yielded."""
    scenario, directory = _load(name), Path(tempfile.mkdtemp(prefix="pi-demo-"))
    for path, text in scenario.files.items():
        if not (directory / path).resolve().is_relative_to(directory.resolve()) or ".git" in Path(path).parts:
            message = f"The scenario's file {path} is outside its project."
            raise UserError(message, hint="Use a relative path.")
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(text, encoding="utf-8")
    identity = ("-c", "user.name=pi demo", "-c", "user.email=demo@example.com", "-c", "commit.gpgsign=false")
    for command in (("init", "-q"), ("add", "-A"), (*identity, "commit", "-q", "-m", "Start")):
        git(directory, *command)
    with serving(scenario.turn) as url:
        yield scenario, directory, url


def _load(name: str) -> Scenario:
    shipped = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
    path = shipped.get(name, Path(name))
    if not path.is_file():
        hint = f"Choose from: {', '.join(shipped)}; or give a TOML file."
        raise UserError(f"There is no scenario {name!r}.", hint=hint)
    try:
        return Scenario.model_validate(load_toml(path.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        reason = " ".join(str(error).split()[:20])
        raise UserError(f"{path} is not a scenario: {reason}", hint=f"See {shipped['rename']}.") from None
