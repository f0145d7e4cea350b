"""What an extension does outside its lane happens once, and is not lost."""

import pytest

from orchestrator import Observer, Pi
from orchestrator.api.conversation import Conversation
from tests.repos import Repo
from tests.script import cli

TOOLS = """
from pathlib import Path
from orchestrator.extensions import Arguments

def note(name, files):
    with open(Path.home() / "calls", "a") as calls:
        calls.write(name + " ")
    files.write(name, b"")

def setup(pi):
    @pi.tool
    def send(arguments: Arguments, files):
        return note("send", files)

    @pi.tool(pure=True)
    def stamp(arguments: Arguments, files):
        return note("stamp", files)
"""
WRITER = """
import atexit, os

log = open(os.path.expanduser("~/seen"), "a")

def setup(pi):
    pi.on_op(lambda op: log.write(op.kind + " "))
    if os.environ["AT_EXIT"]:
        atexit.register(lambda: (log.write("exit"), print("Goodbye.")))
"""


@pytest.fixture
def calls(home):
    Repo(home).write({".pi/lanes/extensions/tools.py": TOOLS})
    return lambda: (home / "calls").read_text().split()


def crash_during_the_call(pi):
    path = pi.project.store.log_path(pi.project.store.find_session(None))
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[: next(n for n, line in enumerate(lines) if b'"performed"' in line)]))


async def test_only_a_pure_tool_is_run_again_by_a_verification_or_after_a_crash(repo, model, calls):
    model.set(parent=[[{"tool": "send"}, {"tool": "stamp"}]])
    await (pi := Pi(repo.root, apply=False)).run("Go.")
    verdict = await pi.verify()
    assert (verdict.difference, [each.detail for each in verdict.skipped]) == (None, ["send"])
    crash_during_the_call(pi)
    assert (await pi.replay()).files == ["stamp"]
    assert "outcome there is unknown" in model.results()[0]
    assert calls() == ["send", "stamp", "stamp", "stamp"]


async def test_a_task_files_interrupted_step_is_retried_only_after_the_user_was_told(repo, calls):
    repo.write({"job.yaml": "steps: [{tool: send}]"})
    await (pi := Pi(repo.root, apply=False)).run_task_file("job.yaml")
    crash_during_the_call(pi)
    assert ((await pi.replay()).status, calls()) == ("incomplete", ["send"])
    assert ((await pi.replay()).status, calls()) == ("done", ["send", "send"])


async def test_a_conversation_asks_before_it_applies_what_an_extension_wrote(repo, model, calls):
    class Decliner(Observer):
        async def confirm_changes(self, record, changes):
            return False

    model.set(parent=[{"tool": "send"}])
    await Conversation(repo.root, observer=Decliner()).say("Go.")
    assert (model.results(), repo.files()) == (["The user declined this change, so it was not made."], {})


@pytest.mark.parametrize(("at_exit", "ending"), [("", "finished "), ("yes", "finished exit")])
def test_open_files_are_flushed_and_exit_handlers_run(repo, home, at_exit, ending):
    Repo(home).write({".pi/lanes/extensions/writer.py": WRITER})
    repo.write({"job.yaml": "steps: [{tool: read, input: {path: missing}}]"})
    done = cli(repo.root, "run", "--task-file", "job.yaml", status=1, AT_EXIT=at_exit)
    assert (home / "seen").read_text().endswith(ending)
    assert done.stdout.endswith("Goodbye.\n") == bool(at_exit)
