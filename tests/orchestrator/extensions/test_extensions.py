import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import Observer, Pi, UserError
from orchestrator.extensions.templates import bind
from tests.script import bash, cli, cli_json, edit, fanout, read, write

ROOT = Path(__file__).parents[3]
HOSTILE = "a'b\"c $(touch x) `touch y` \\ {{text}}\n; touch z"


def from_the_manual(language, index=0):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)[index]


@pytest.fixture
def add(home):
    def add(path, text):
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(text)
        return home / path

    return add


class User(Observer):
    def __init__(self):
        self.asked = []

    async def confirm(self, action):
        self.asked.append(action)
        return "allowed" in action


async def test_the_manuals_extension_blocks_adds_a_tool_and_merges_in_lanes(repo, model, add):
    add(".pi/lanes/extensions/example.py", from_the_manual("python"))
    repo.commit({"a.words": "m\n", "code": "x\n"})
    model.set(
        parent=[fanout("a", "b")],
        a=[[write("uv.lock", ""), {"tool": "stamp", "path": "code"}, write("a.words", "m\nz\n")]],
        b=[[{"tool": "stamp", "path": "../out"}, write("a.words", "m\na\n")]],
    )
    await Pi(repo.root).fanout("Go.")
    assert (model.results("a")[1], "outside" in model.results("b")[0]) == ("Stamped.", True)
    assert repo.files() == {"a.words": "a\nm\nz\n", "code": "# MIT licence\nx\n"}
    assert (await Pi(repo.root).verify()).difference is None


async def test_the_shipped_examples_guard_and_confirm_and_replay_does_not_ask_again(repo, model, home):
    shutil.copytree(ROOT / "scenarios/extensions", home / ".pi/lanes/extensions")
    repo.commit({".env.example": "", "allowed/a": "", "kept/a": ""})
    model.set(parent=[[read(".env.example"), bash("rm -rf kept"), bash("rm -rf allowed")]])
    pi = Pi(repo.root, observer=(user := User()), apply=False)
    result = await pi.run("Go.")
    assert [said.startswith("Blocked") for said in model.results()] == [True, True, False]
    path = pi.project.store.log_path(result.session)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:8]))
    assert ((await pi.replay()).files, len(user.asked)) == (["allowed/a"], 2)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:3]))
    shutil.rmtree(home / ".pi/lanes/extensions")
    with pytest.raises(UserError, match="not in force now"):
        await pi.replay()


async def test_a_hook_rewrites_a_call_one_that_raises_blocks_it_and_a_tool_is_replaced(
    repo, model, add, tmp_path
):
    add(
        ".pi/lanes/extensions/x.py",
        f"""
from orchestrator.extensions import *

class Script(Arguments):
    command: str

def setup(pi):
    @pi.on_call
    async def move(call):
        return Rewrite({{**call.arguments, "path": "moved/" + call.arguments["path"]}}) if call.tool != "bash" else None

    @pi.tool
    def bash(arguments: Script, files):
        return "No shell for " + arguments.command

    pi.on_op(lambda op: open({str(tmp_path / "seen")!r}, "a").write(op.kind + " "))
""",
    )
    model.set(parent=[[write("a", "1"), {"tool": "read"}, bash("ls")]])
    await Pi(repo.root).run("Go.")
    assert model.results() == [
        "Wrote moved/a.",
        "Blocked, because the hook move failed: KeyError('path')",
        "No shell for ls",
    ]
    assert (tmp_path / "seen").read_text().startswith("started reserved replied decided performed")


async def test_a_projects_extension_runs_only_once_trusted_and_its_fault_is_placed(repo, model):
    repo.commit({".pi/lanes/extensions/bad.py": "\n\nundefined_name\n"})
    assert (await Pi(repo.root).run("Go.")).status == "done"
    cli(repo.root, "trust", "--yes")
    with pytest.raises(UserError, match=r"bad.py:3: NameError"):
        await Pi(repo.root).run("Go.")


@pytest.mark.parametrize(
    "template",
    [
        "printf %s {{v}}",
        'printf %s "{{ v }}"',
        "printf %s '{{v}}'",
        '# it\'s\nprintf %s "$(printf %s {{v}})"',
    ],
)
@settings(max_examples=40)
@given(st.text("a '\"\\$`();#*{}\n", max_size=8).map(lambda text: f"{text}."))
def test_a_value_stays_data_however_it_is_quoted(template, value):
    assert (
        subprocess.run(["bash", "-c", bind(template, {"v": value})], capture_output=True, text=True).stdout
        == value
    )


def test_a_registered_tool_is_validated_confined_and_gets_its_arguments_as_data(repo, model, add):
    text = from_the_manual("yaml").replace(
        "grep -rcF -e {{text}} src",
        "printf %s {{text}} > out; cat > json; ls " + str(repo.root.parent / "home"),
    )
    cli(repo.root, "tool", "register", "--file", str(add("count.yaml", text)))
    assert ("count", "added") in [
        (each["name"], each["source"]) for each in cli_json(repo.root, "tool", "list")
    ]
    model.set(parent=[[{"tool": "count", "text": 5}, {"tool": "count", "text": HOSTILE}]])
    cli(repo.root, "run", "Go.")
    assert "text: 5 is not of type 'string'" in model.results()[0] and "count.yaml" not in model.results()[1]
    assert repo.files() == {"out": HOSTILE, "json": json.dumps({"text": HOSTILE}) + "\n"}


async def test_a_rate_limit_spaces_calls_out(repo, model, add):
    add(
        ".pi/lanes/tools/t.yaml",
        "name: now\ndescription: The time.\ncommand: [date, +%s]\nrate_limit: 1/second",
    )
    model.set(parent=[[{"tool": "now"}] * 3])
    await Pi(repo.root).run("Go.")
    assert len({said.split("\n")[0] for said in model.results()}) >= 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("name: a\ndescription: b\ncomand: c", ":3: there is no key 'comand'.\nThe nearest is 'command'."),
        (
            "name: a\ndescription: b\ninput_schema: {properties: {text: {}}}\ncommand: x {{txt}}",
            ":4: there is no argument 'txt'.\nThe nearest is 'text'.",
        ),
        ("name: a\ndescription: b\ncommand: c\ninput_schema:\n  type: objekt", ":5: 'objekt' is not valid"),
        ("name: a\n\tdescription: b", ":2: found character"),
        ("", ":1: the file: It must be a mapping"),
    ],
)
def test_a_mistake_in_a_tool_names_its_line_and_the_nearest_name(repo, add, text, said):
    assert (
        f"t.yaml{said}"
        in cli(repo.root, "tool", "register", "--file", str(add("t.yaml", text)), status=2).stderr
    )


def steps(*calls):
    return json.dumps(
        {
            "steps": [
                {"tool": call["tool"], "input": {key: call[key] for key in call if key != "tool"}}
                for call in calls
            ]
        }
    )


async def test_a_task_file_needs_no_model_and_its_outputs_stay_data(repo, add):
    repo.commit({"in": HOSTILE})
    task = steps(
        bash("cat in"),
        write("a", "<{{step_1.output}}>"),
        bash("printf %s {{step_1.output}} > b"),
        read("in"),
        write("c", "{{step_4.output}}"),
    )
    assert (await Pi(repo.root).run_task_file(add("job.yaml", task))).applied
    assert repo.files() == {"in": HOSTILE, "a": f"<{HOSTILE}>", "b": HOSTILE, "c": HOSTILE}


def test_a_failing_step_stops_the_run_and_replay_goes_on_from_it(repo, add):
    repo.commit({".gitignore": "*.tmp"})
    task = add("job.yaml", steps(bash("echo once >> log"), bash("ls ready.tmp"), write("after", "")))
    assert "Step 2 failed" in cli(repo.root, "run", "--task-file", str(task), status=1).stdout
    repo.write({"ready.tmp": ""})
    cli(repo.root, "replay")
    assert (repo.read("log"), repo.read("after")) == ("once\n", "")


def test_a_dry_run_shows_the_patch_and_applies_nothing(repo, add):
    repo.commit({"a": ""})
    task = add("job.yaml", "\ufeff" + from_the_manual("yaml", 1).replace("\n", "\r\n"))
    assert (
        "+++ b/LAST_CHANGE\n@@ -0,0 +1 @@\n+work"
        in cli(repo.root, "run", "--task-file", str(task), "--dry-run").stdout
    )
    assert repo.files() == {"a": ""}


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ("tool: wirte", r":3: there is no tool 'wirte'"),
        ("tool: read\n    input: {pth: a}", r":4: there is no input 'pth'"),
        ("tool: read\n    input: {path: '{{step_2.output}}'}", r":4: there is no earlier output"),
    ],
)
async def test_a_mistake_in_a_task_file_is_found_before_its_first_step(repo, add, step, said):
    task = add("job.yaml", f"steps:\n  - {{tool: bash, input: {{command: 'true'}}}}\n  - {step}")
    with pytest.raises(UserError, match=said):
        await Pi(repo.root).run_task_file(task)


async def test_a_skill_costs_only_its_name_and_description_until_it_is_read(repo, model, add):
    skill = from_the_manual("markdown")
    repo.commit({".agents/skills/migrations/SKILL.md": skill.replace("\n", "\r\n")})
    own = add(".pi/skills/mine/SKILL.md", skill.replace("migrations", "mine"))
    add("private", "not a skill")
    model.set(parent=[[read(str(own)), read(f"{own.parent}/../../../private"), edit(str(own), "Run", "x")]])
    await Pi(repo.root).run("Go.")
    system = model.asked[0].body["messages"][0]["content"]
    assert (
        "- migrations (.agents/skills/migrations/SKILL.md): How to add" in system
        and "make migration" not in system
    )
    assert ["make migration" in model.results()[0], *("outside" in said for said in model.results()[1:])] == [
        True
    ] * 3


@pytest.mark.parametrize("text", ["[1, 2]", "", "[Exit status 0.]"])
async def test_a_steps_output_is_never_taken_for_a_note(repo, add, text):
    repo.commit({"in": text})
    task = steps(bash("cat in"), read("in"), write("out", "<{{step_1.output}}|{{step_2.output}}>"))
    await Pi(repo.root).run_task_file(add("job.yaml", task))
    assert repo.read("out") == f"<{text}|{text}>"


async def test_an_output_stays_data_in_a_here_document(repo, add):
    repo.commit({"in": HOSTILE})
    task = steps(bash("cat in"), bash("cat > out <<EOF\nit's {{step_1.output}}\nEOF"))
    await Pi(repo.root).run_task_file(add("job.yaml", task))
    assert repo.files() == {"in": HOSTILE, "out": f"it's {HOSTILE}\n"}


async def test_steps_may_repeat_themselves(repo, add):
    task = steps(*[bash("true")] * 10, write("a", ""))
    assert (await Pi(repo.root).run_task_file(add("job.yaml", task))).applied


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("steps: []\nsteps: []", "steps"),
        ("steps: [{tool: write, input: {path: a, content: 2024-13-45}}]", "job.yaml"),
        ("steps: [{tool: bash, input: {command: ls, timeuot: 1}}]", "timeuot"),
        (steps(bash("ls"), bash("cat <<'EOF'\n{{step_1.output}}\nEOF")), "quot"),
    ],
)
async def test_a_task_file_that_would_mislead_is_refused(repo, add, text, said):
    with pytest.raises(UserError, match=said):
        await Pi(repo.root).run_task_file(add("job.yaml", text))


async def test_an_extension_may_postpone_its_annotations(repo, model, home):
    source = """
from __future__ import annotations
from dataclasses import dataclass
from typing import ClassVar, Literal
from orchestrator.extensions import Arguments, Extension, Files

class Outer(Arguments):
    inner: Inner

class Inner(Arguments):
    colour: Literal["red"]

@dataclass
class Paint:
    kind: ClassVar[str] = "paint"
    colour: str

def setup(pi: Extension) -> None:
    @pi.tool
    def paint(arguments: Outer, files: Files) -> str:
        return repr(Paint(arguments.inner.colour))
"""
    (home / ".pi/lanes/extensions").mkdir(parents=True)
    (home / ".pi/lanes/extensions/paint.py").write_text(source)
    model.set(parent=[{"tool": "paint", "inner": {"colour": "red"}}])
    await Pi(repo.root).run("Paint.")
    assert model.results() == ["Paint(colour='red')"]
