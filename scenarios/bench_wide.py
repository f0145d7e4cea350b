"""Time the commands on inputs of awkward shapes, as whole processes, with a scripted model.

python scenarios/bench_wide.py [CASE...]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.demo.server import ScriptRequest, Turn, serving

ROOMY = ("--token-budget", str(10**11), "--max-turns", "2000")
VIEWS = [("lanes", "list"), ("log",), ("fsck",), ("undo",)]


@dataclass(frozen=True)
class Case:
    files: Callable[[], Iterator[tuple[str, str]]]
    commands: list[tuple[str, ...]]
    script: dict[str, list[Turn]] | Callable[[ScriptRequest], Turn] = field(default_factory=dict)

    def turn(self, asked: ScriptRequest) -> Turn:
        if callable(self.script):
            return self.script(asked)
        turns = self.script.get(asked.lane, [])
        return turns[asked.turn] if asked.turn < len(turns) else "Done."


def edit(path: str, old: str, new: str) -> list[dict[str, Any]]:
    return [{"tool": "edit", "path": path, "edits": [{"oldText": old, "newText": new}]}]


def numbered(lines: int) -> Callable[[], Iterator[tuple[str, str]]]:
    return lambda: iter([("a.txt", "".join(f"line {n:08} of the text\n" for n in range(lines)))])


def many(count: int) -> Callable[[], Iterator[tuple[str, str]]]:
    return lambda: ((f"d{n % 300}/f{n}.py", f"value = {n}\n") for n in range(count))


def chain(asked: ScriptRequest) -> Turn:
    if asked.turn:
        return "Done."
    if asked.lane != "parent":
        return edit("a.txt", f"line {int(asked.lane):08}", "done")
    lanes = [{"name": str(n), "task": "Edit.", "after": [str(n - 1)] * (n > 0)} for n in range(2000)]
    return [{"tool": "fanout", "lanes": lanes}]


RUN = ("run", "Go.", *ROOMY)
CASES = {
    "1,000 turns": Case(
        numbered(1000),
        [RUN, ("lanes", "inspect"), ("blame", "a.txt"), ("replay", "--verify"), *VIEWS],
        {"parent": [edit("a.txt", f"line {n:08}", "done") for n in range(1000)]},
    ),
    "a reply of 20,000 tokens, one to an event": Case(numbered(1), [RUN], {"parent": ["word " * 20_000]}),
    "a 50 MB file, read and edited 5 times": Case(
        numbered(2_000_000),
        [RUN, ("lanes", "inspect"), *VIEWS],
        {
            "parent": [
                [{"tool": "read", "path": "a.txt", "offset": 10**6}],
                *(edit("a.txt", f"line {n * 300_000:08}", "done") for n in range(5)),
            ]
        },
    ),
    "100,000 files, one edited": Case(many(100_000), [RUN, *VIEWS], {"parent": [edit("d0/f0.py", "0", "1")]}),
    "a chain of 2,000 lanes": Case(
        numbered(2000), [("plan", "--fanout", "Go.", *ROOMY), ("blame", "a.txt"), ("report",), *VIEWS], chain
    ),
    "a command that changes 10,000 files": Case(
        many(10_000),
        [
            (
                "plan",
                "--fanout",
                "--each",
                "**/*.py",
                "--lanes",
                "1",
                "--run",
                "perl -pi -e s/value/worth/ {files}",
            ),
            ("lanes", "diff", "each-1"),
            ("apply", "--branch", "review"),
            *VIEWS,
        ],
    ),
}


def measure(name: str, case: Case, root: Path) -> None:
    for path, text in case.files():
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text(text)
    identity = "git config user.name bench && git config user.email bench@example.com"
    subprocess.run(
        f"git init -q && {identity} && git add -A && git -c gc.auto=0 commit -qm base",
        shell=True,
        cwd=root,
        check=True,
    )
    with serving(case.turn) as url:
        environment = {
            **os.environ,
            "OPENAI_BASE_URL": url,
            "OPENAI_API_KEY": "",
            "PI_MODEL": "openai-chat/scripted",
        }
        for command in case.commands:
            began = time.perf_counter()
            done = subprocess.run(
                [sys.executable, "-m", "orchestrator", *command],
                cwd=root,
                env=environment,
                capture_output=True,
            )
            assert done.returncode == 0, (done.stdout + done.stderr)[-2000:]
            words = " ".join(word for word in command[:2] if word != "Go.")
            print(f"| {name} | `{words}` | {time.perf_counter() - began:.2f} s |", flush=True)


def main() -> None:
    for name, case in CASES.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            with tempfile.TemporaryDirectory() as scratch:
                os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
                (root := Path(scratch, "repository")).mkdir()
                measure(name, case, root)


if __name__ == "__main__":
    main()
