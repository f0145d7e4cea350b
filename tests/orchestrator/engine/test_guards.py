"""A guard that the user set holds for the whole session, and a lane cannot change how it is judged."""

import pytest
import trio

from orchestrator import Pi
from orchestrator.plan import is_configuration, mentioned, scripts_of
from orchestrator.views import summarize
from tests.script import write


async def test_continuing_keeps_the_budget_the_protection_and_a_dry_run(repo, model):
    model.set(parent=[write("a", "1"), "Done.", write("t", "1"), "Done."])
    await Pi(repo.root, dry_run=True, protect=["t"], budget_tokens=10**6).run("One.")
    await Pi(repo.root, protect=["u"]).run("Two.", keep_history=True)
    kept = Pi(repo.root).project.read().state.job.settings
    assert (repo.files(), kept.budget_tokens, kept.protect) == ({}, 10**6, ("t", "u"))
    assert "protected t" in model.results()[-1]
    assert (await Pi(repo.root, dry_run=False).run("Three.", keep_history=True)).files == ["a"]
    assert repo.files() == {"a": "1"}


async def test_a_plan_passes_its_guards_to_the_job_that_runs_it(repo, model):
    model.set(parent=["It does not divide."], all=[write("t", "1")])
    await Pi(repo.root, protect=["t"]).plan("Go.")
    assert (await Pi(repo.root).fanout_from("PLAN.md")).files == []


async def test_an_interrupted_request_is_charged(repo, model):
    pi, scope = Pi(repo.root, request={"output_max": 300}), trio.CancelScope()
    token = trio.lowlevel.current_trio_token()
    model.set(parent=[lambda _: trio.from_thread.run_sync(scope.cancel, trio_token=token) or "Late."])
    with scope:
        await pi.run("Go.")
    assert (pi.result().status, pi.result().usage.output) == ("paused", 300)


async def test_a_sweep_cannot_change_its_check_or_go_beyond_its_sample(repo, model):
    repo.commit({"a.txt": "", "b.txt": "", "shared": "", "lint.sh": "false\n", "Makefile": ""})
    paths = ["lint.sh", "Makefile", "sub/conftest.py", "a.txt", "b.txt"]
    model.set(
        **{
            "each-1": [[write(path, "1") for path in paths]],
            "repair": [[write(path, "2") for path in (*paths, "shared")]],
        }
    )
    result = await Pi(repo.root, check="sh lint.sh").fanout_each(["*.txt"], "Go.", sample=1)
    assert (result.status, result.files) in (("incomplete", ["a.txt"]), ("incomplete", ["b.txt"]))
    assert "defines the check" in model.results("each-1")[0]
    given = await Pi(repo.root, check="sh lint.sh", apply=False).fanout_each(
        ["lint.sh"], run="echo true > {files}"
    )
    assert given.status == "done"


async def test_another_job_lists_the_check_files_that_it_changed(repo, model):
    repo.commit({"lint.sh": "false\n"})
    model.set(parent=[[write("lint.sh", "true\n"), write("a", "")]])
    pi = Pi(repo.root, check="sh lint.sh")
    result = await pi.run("Go.")
    assert "Changed files that define the check: lint.sh." in summarize(pi.project.read(), result)


def test_a_checks_scripts_are_what_it_runs_and_not_what_it_examines(repo):
    names = [
        "t.py",
        "src/a.py",
        "sub/run",
        "ci/lib.sh",
        "tools/lint.py",
        "my.cfg",
        "tools/js.js",
        "my script",
    ]
    repo.commit(
        dict.fromkeys(names, "")
        | {"ci/all.sh": ". ci/lib.sh\n", "package.json": '{"scripts": {"test": "node tools/js.js"}}'}
    )
    _, _, tree, contents = repo.snapshot()
    expected = {
        "mypy src/a.py && grep -q x t.py": set(),
        "X=1 python3 -B t.py src/a.py": {"t.py"},
        "uv run python -m tools.lint {files}": {"tools/lint.py"},
        "cd sub && ./run": {"sub/run"},
        "bash -c 'timeout 9 ci/all.sh'": {"ci/all.sh", "ci/lib.sh"},
        "flake8 --config=my.cfg; ! './my script'": {"my.cfg", "my script"},
        "timeout 60 ./sub/run; python -W error t.py src/a.py": {"sub/run", "t.py"},
        'nice $PWD/sub/run && . "$(dirname "$0")/ci/lib.sh"': {"sub/run", "ci/lib.sh"},
        "npm test": {"package.json", "tools/js.js"},
    }
    assert {command: scripts_of([command], tree, contents) for command in expected} == expected
    assert [is_configuration(path) for path in ("a/tsconfig.app.json", "GNUmakefile", "src/config.py")] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("output", "named"),
    [
        ("audio.py:1 lib/io.py io.pyi io.py.bak /usr/lib/io.py", False),
        ("FAILED io.py::test", True),
        ('File "/repo/io.py", line 1', True),
        ("\x1b[35m./io.py\x1b[0m:3", True),
        ("It is in io.py.", True),
        ("--- a/io.py", True),
    ],
)
def test_blame_matches_whole_paths(output, named):
    assert bool(mentioned(["io.py"], output, "/repo")) == named


async def test_a_replay_keeps_the_limits_of_a_sweep_and_only_adds_protection(repo, model):
    repo.commit({"a.txt": "", "p": "", "Makefile": ""})
    turns = iter([400, [write("Makefile", "1"), write("p", "1"), write("a.txt", "1")]])
    model.set(**{"each-1": [lambda _: next(turns)]})
    await Pi(repo.root, check="true", protect=["p"]).fanout_each(["*.txt"], "Go.")
    await Pi(repo.root).run("Hello.", keep_history=True)
    assert (await Pi(repo.root, protect=["q"]).replay()).files == ["a.txt"]
