"""The wiring of the commands. Edge cases are tested below them."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from tests.script import PI, cli, cli_json, fanout, write


def test_demo_refactors_a_package_whose_tests_then_pass(tmp_path):
    said = cli(tmp_path, "demo", TMPDIR=str(tmp_path)).stdout
    assert "The model is scripted" in said and "5 lanes: 5 merged." in said and "The check passed" in said
    [scratch] = tmp_path.glob("pi-demo-*")
    assert "fetch_user" not in (scratch / "library/loans.py").read_text()
    subprocess.run([sys.executable, "-m", "unittest"], cwd=scratch, check=True, capture_output=True)


def test_a_session_can_be_read_back(repo, model):
    model.set(parent=[fanout("core")], core=[write("a", "text\n"), "Wrote \x1b[31m[red]it."])
    result = cli_json(repo.root, "plan", "--fanout", "Go.", "--no-apply")
    [core] = result["lanes"]
    assert (result["status"], result["applied"], core["status"], core["files"]) == (
        "done",
        False,
        "merged",
        ["a"],
    )
    assert result["usage"].keys() == {"input", "cached", "output", "usd"}
    assert cli_json(repo.root, "lanes", "list") == result["lanes"]
    logged = [json.loads(line) for line in cli(repo.root, "log", "--json").stdout.splitlines()]
    assert logged[-1]["id"] == result["op"]
    assert [op["id"] for op in logged if op["lane"] == core["id"]][-1] == core["op"]
    assert (repo.root / ".git/pi" / result["session"] / "log.jsonl").exists()
    inspected = cli(repo.root, "lanes", "inspect").stdout
    assert "The task of core." in inspected and r"Wrote \x1b[31m[red]it." in inspected
    assert "+text" in cli(repo.root, "lanes", "diff", core["id"][:6]).stdout
    assert "Choose from: core." in cli(repo.root, "lanes", "inspect", "nope", status=2).stderr
    assert "1 file changed, +1 -0" in cli(repo.root, "apply").stdout


def test_a_sweep_lists_the_files_that_it_left_and_a_failure_shows_its_output(repo):
    repo.commit({"a.py": "old", "b.py": "other"})
    each = ("plan", "--fanout", "--each", "*.py", "--run")
    assert (
        "1 matched file stayed unchanged: b.py."
        in cli(repo.root, *each, "perl -pi -e s/old/new/ {files}").stdout
    )
    assert "it broke" in cli(repo.root, *each, "echo it broke; false", status=1).stdout


def test_printed_commands_reach_this_program_and_not_another_pi(repo, model, tmp_path):
    (tmp_path / "pi").write_text("#!/bin/sh\nexit 9")
    (tmp_path / "pi").chmod(0o755)
    path = f"{tmp_path}:/usr/bin:/bin"
    model.set(parent=[write("a", "")])
    command = re.search(r"`(.* apply .*?)`", cli(repo.root, "run", "Go.", "--no-apply", PATH=path).stdout)[1]
    subprocess.run(f"PATH={path} {command}", shell=True, cwd=repo.root, check=True, capture_output=True)
    assert repo.files() == {"a": ""}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "Go."], "No model is chosen."),
        (["run", "Go.", "--model", "nowhere/x"], "nowhere"),
        (["run", " "], "The task is empty."),
        (["plan", "--fanout", "--each", "*.rs", "--run", "true"], "*.rs"),
        (["plan", "--fanout", "--each", "*", "Go."], "No model is chosen."),
        (["plan", "--fanout", "--from", "PLAN.md"], "PLAN.md:4:"),
        (["plan", "--fanout", "--from", "nothing.md"], "Cannot read"),
        (["plan", "--from", "PLAN.md"], "needs --fanout"),
        (["plan", "Go.", "--run", "true"], "--run goes with --each."),
        (["run", "Go.", "--deadline", "inf"], "finite"),
        (["plan", "--fanout", "--each", "PLAN.md", "PLAN.md"], "expanded the glob"),
        (["replay"], "no sessions yet"),
    ],
)
def test_bad_input_gets_a_line_and_a_next_step_and_changes_nothing(repo, arguments, said):
    repo.commit({"PLAN.md": "# Goal\n\n## a\n- after: nobody\n\nDo it.\n"})
    done = cli(repo.root, *arguments, status=2)
    problem, _ = done.stderr.splitlines()
    assert said in problem
    assert not (repo.root / ".git/pi").exists()


def test_a_closed_pipe_does_not_change_the_exit_status(repo, model):
    model.set(parent=[write("a", ""), "word " * 20_000])
    command = f"set -o pipefail; {shlex.join(PI)} run Go 2>&1 | head -1"
    assert subprocess.run(["bash", "-c", command], cwd=repo.root, capture_output=True).returncode == 0


def test_doctor_names_the_back_end_and_the_models_problem(repo):
    said = cli(repo.root, "doctor").stdout
    assert re.search("Back end: (overlay|checkout)", said) and "No model is chosen" in said


def test_outside_a_repository(tmp_path):
    assert (
        "git init"
        in cli(tmp_path, "run", "Go.", status=2, GIT_CEILING_DIRECTORIES=str(tmp_path.parent)).stderr
    )


def test_the_root_is_a_path_and_parent_is_always_the_top_lane(repo, model):
    repo.write({"PLAN.md": "# Go\n\n## parent\n- run: echo 1 > a\n"})
    session = cli_json(repo.root, "plan", "--fanout", "--from", "PLAN.md")["session"]
    assert cli_json(repo.root, "lanes", "inspect", "parent")["id"] == session
    assert "merged" in cli(repo.root, "log", "--file", ".").stdout
    assert "logged settings" in cli(repo.root, "replay", "--verify", "--check", "false", status=2).stderr
