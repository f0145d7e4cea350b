"""The scripted model, and short ways to write its turns."""

import json
import os
import subprocess
import sys
import threading
from collections import defaultdict
from dataclasses import replace

from orchestrator.demo.server import Fault

MODEL = "openai-chat/scripted"
PI = [sys.executable, "-m", "orchestrator"]


class Script:
    """Each lane's turns: an answer, a call, a list of calls, an HTTP status, or a function of the request."""

    def __init__(self):
        self.turns = {}
        self.asked = []
        self._reached = defaultdict(threading.Event)

    def __call__(self, asked):
        self.asked.append(asked)
        self._reached[asked.lane, asked.turn].set()
        turns = self.turns.get(asked.lane, [])
        turn = turns[asked.turn] if asked.turn < len(turns) else "Done."
        turn = turn(asked) if callable(turn) else turn
        return [turn] if isinstance(turn, dict) else Fault(turn) if isinstance(turn, int) else turn

    def set(self, **turns):
        self.turns.update(turns)

    def wait_for(self, lane, turn):
        assert self._reached[lane, turn].wait(30), f"{lane} never reached turn {turn}"

    def requests(self, lane):
        return [asked for asked in self.asked if asked.lane == lane]

    def results(self, lane="parent"):
        """The tool results that the lane's model has seen."""
        return [
            each["content"] for each in self.requests(lane)[-1].body["messages"] if each["role"] == "tool"
        ]


def read(path, **more):
    return {"tool": "read", "path": path, **more}


def write(path, content):
    return {"tool": "write", "path": path, "content": content}


def edit(path, *texts):
    pairs = zip(texts[::2], texts[1::2], strict=True)
    return {"tool": "edit", "path": path, "edits": [{"oldText": old, "newText": new} for old, new in pairs]}


def bash(command, **more):
    return {"tool": "bash", "command": command, **more}


def lane(name, **more):
    return {"name": name, "task": f"The task of {name}.", **more}


def fanout(*lanes, **more):
    return {
        "tool": "fanout",
        "lanes": [lane(each) if isinstance(each, str) else each for each in lanes],
        **more,
    }


def statuses(result):
    return {each.name: each.status for each in result.lanes}


def without_cost(result):
    """A request that a crash cuts off is charged, so only the cost may depend on crashes."""
    return replace(result, usage=None, lanes=[replace(each, usage=None) for each in result.lanes])


def cli(directory, *arguments, status=0, **environment):
    done = subprocess.run(
        [*PI, *arguments],
        cwd=directory,
        capture_output=True,
        stdin=subprocess.DEVNULL,
        env={**os.environ, **environment},
        encoding="utf-8",
        errors="surrogateescape",
        timeout=120,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def cli_json(directory, *arguments, status=0):
    return json.loads(cli(directory, *arguments, "--json", status=status).stdout)
