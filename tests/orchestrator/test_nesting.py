"""Deeply nested data is refused wherever it can come in."""

import json

import pytest

from lanes.files import Globs
from lanes.merge.file import merge_file
from lanes.tools.skills import skills
from oplog import ToolCall, UserError
from orchestrator import Pi
from orchestrator.config.providers import remarks
from orchestrator.config.settings import load_settings
from orchestrator.extensions.custom_tools import read_tool
from orchestrator.extensions.documents import YamlDocument
from orchestrator.extensions.loading import LoadedExtensions
from orchestrator.upkeep.importing.session_file import SessionFile
from orchestrator.views import call_in_brief
from orchestrator.views.audit.reports import known_in
from tests.repos import Repo

TOO_DEEP = "nested more than 64 levels"


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize("depth", [65, 2000])
def test_deep_toml_and_json_files_are_refused(home, depth):
    deep, user = nested(depth), Repo(home)
    for text in (f"model = {deep}", "a." * depth + "a = 1", f"[{'a.' * depth}a]"):
        user.write({".pi/lanes/config.toml": text})
        with pytest.raises(UserError, match=f"config.toml: it is {TOO_DEEP}"):
            load_settings(home, {}, print)
    user.write({".pi/agent/models.json": f'{{"providers": {deep}}}', "old.jsonl": deep})
    assert TOO_DEEP in remarks()[0]
    with pytest.raises(UserError, match=f"line 1: It is {TOO_DEEP}"):
        SessionFile.read(home / "old.jsonl")
    with pytest.raises(UserError, match="is not a report"):
        known_in(deep.encode(), "baseline")
    assert not Globs(["{a," * depth + "}" * depth]).matches("a")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f"description: {nested(100)}", TOO_DEEP),
        ("- " * 1000 + "a", TOO_DEEP),
        ("description: &a [*a]", TOO_DEEP),
        ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(70)), TOO_DEEP),
        ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "its aliases"),
    ],
    ids=["flow", "block", "cycle", "chain", "doubling"],
)
def test_deep_or_exploding_yaml_is_refused(repo, text, problem):
    repo.write({"job.yaml": text, ".pi/skills/a/SKILL.md": f"---\n{text}\n---\n"})
    with pytest.raises(UserError, match=rf"job.yaml:\d+: .*{problem}"):
        YamlDocument.read(repo.root / "job.yaml")
    assert skills(repo.root, (notices := []).append) == ""
    assert problem in notices[0]


@pytest.mark.parametrize("depth", [65, 1000])
async def test_deep_arguments_reach_no_hook_and_no_view(depth):
    call = ToolCall(id="1", name="read", arguments=f'{{"path": {nested(depth)}}}')
    assert TOO_DEEP in (await LoadedExtensions().decide("lane", "a", call, None)).blocked
    assert call_in_brief(call) == "read"


async def test_a_custom_tool_refuses_deep_arguments_and_a_schema_that_never_ends(repo, model, home):
    tool = "name: loop\ndescription: d\ncommand: 'true'\ninput_schema: "
    deepest = tool + "{not: " * 62 + "{}" + "}" * 62
    Repo(home).write({".pi/lanes/tools/loop.yaml": tool + "{$ref: '#'}", "deepest.yaml": deepest})
    assert read_tool(home / "deepest.yaml").name == "loop"
    model.set(parent=[[{"tool": "loop"}, {"tool": "loop", "a": json.loads(nested(100))}]])
    await Pi(repo.root).run("Go.")
    assert ["refers to itself" in model.results()[0], TOO_DEEP in model.results()[1]] == [True, True]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.json", "[" * 2000 + "%d" + "]" * 2000),
        ("a.yaml", "- " * 300 + "%d\n"),
        ("a.yaml", "".join(" " * column + "k:\n" for column in range(300)) + " " * 300 + "k%d: 1\n"),
    ],
    ids=["json", "sequences", "mappings"],
)
def test_a_deep_file_that_two_lanes_changed_is_a_conflict(path, text):
    assert merge_file(path, *((text % number).encode() for number in range(3))).conflicts
