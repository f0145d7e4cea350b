import json
import os
import pty
import subprocess
import threading

import pytest
import trio

from orchestrator import Pi, Result, UserError
from orchestrator.session.skim import SkimmedRecord
from orchestrator.views import blame
from tests.repos import Repo
from tests.script import PI, bash, cli, cli_json, edit, fanout, lane, read, statuses, write

TEXT = "".join(f"line {n}\n" for n in range(1, 13))


@pytest.fixture
def finished(repo, model):
    repo.commit({"f": TEXT})
    model.set(
        parent=[
            [read("f"), edit("f", "line 1\n", "parent\n")],
            fanout("a", "b", lane("c", after=["a"]), "mover"),
        ],
        a=[edit("f", "line 4", "a first"), edit("f", "line 5", "a second"), "Mine is done."],
        b=[bash("echo from b >> f")],
        c=[edit("f", "a second", "c")],
        mover=[bash("mv f g")],
    )
    return trio.run(Pi(repo.root).fanout, "Go.")


def ops_of(repo, name, kind):
    return [op.id for op in Pi(repo.root).project.read().find_lane(name).log if op.kind == kind]


def test_blame_sees_through_commands_merges_renames_and_later_edits(repo, finished):
    repo.write({"g": "mine\n" + repo.read("g"), "sub/x": ""})
    lines = cli_json(repo.root / "sub", "blame", "../g")
    assert [(each["line"], each["text"], each["name"], each["op"]) for each in lines if each["op"]] == [
        (2, "parent", "parent", ops_of(repo, "parent", "performed")[1]),
        (5, "a first", "a", ops_of(repo, "a", "performed")[0]),
        (6, "c", "c", ops_of(repo, "c", "performed")[0]),
        (14, "from b", "b", ops_of(repo, "b", "performed")[0]),
    ]
    assert "No session has written sub/x." in cli(repo.root, "blame", "sub/x", status=2).stderr


async def test_blame_names_the_resolver_and_what_it_said_before(repo, model):
    repo.commit({"f": "0\n"})
    model.set(
        parent=[fanout("a", "b")],
        a=[write("f", "a\n")],
        b=[write("f", "b\n"), "Because.", write("f", "a\nboth\nb\n")],
    )
    pi = Pi(repo.root, apply=False)
    await pi.fanout("Go.")
    first, resolution = ops_of(repo, "b", "performed")
    assert [line.op for line in blame.blame_file(pi.project, "f", None, None).lines] == [
        *ops_of(repo, "a", "performed"),
        resolution,
        first,
    ]
    assert blame.blame_file(pi.project, "f", None, 2).lines[0].reasoning == "Because."


def test_inspect_shows_calls_results_diffs_and_the_merge(repo, finished):
    shown = cli(repo.root, "lanes", "inspect", "c").stdout
    assert [
        part
        for part in ("Task: The task of c.", "Edited f.", "-a second\n    +c\n", "by git")
        if part not in shown
    ] == []
    assert "line 12" in cli(repo.root, "lanes", "inspect", "c", "--inherited").stdout
    assert "Edited" not in cli(repo.root, "lanes", "inspect", "a", "--tools").stdout
    found = cli_json(repo.root, "lanes", "inspect", "--search", "A SECOND")
    assert [each["name"] for each in found if each["ops"]] == ["a", "c"]


def test_the_request_of_any_op_is_rebuilt_exactly(repo, model, finished, long):
    for name in ("parent", "a", "c") if long else ("a",):
        for op, asked in zip(ops_of(repo, name, "replied"), model.requests(name), strict=True):
            assert json.loads(cli(repo.root, "lanes", "inspect", "--request", op).stdout) == asked.body


def test_a_diff_as_of_an_op_applies(repo, finished, tmp_path):
    other = Repo(tmp_path / "other", {"f": TEXT.replace("line 1\n", "parent\n")})
    other.git(
        "apply",
        stdin=cli(repo.root, "lanes", "diff", "a", "--at", ops_of(repo, "a", "performed")[0]).stdout.encode(),
    )
    assert "a first" in other.read("f") and "a second" not in other.read("f")


def test_the_log_is_filtered(repo, finished):
    def kinds(*filters):
        return [
            json.loads(line)["kind"] for line in cli(repo.root, "log", "--json", *filters).stdout.splitlines()
        ]

    assert kinds("--lane", "b", "--file", "f") == ["performed", "merged"]
    assert kinds("--kind", "merged", "--kind", "finished", "-n", "2") == ["merged", "finished"]
    assert "Choose from: started" in cli(repo.root, "log", "--kind", "nope", status=2).stderr


def test_a_skim_of_any_part_of_a_log_agrees_with_the_whole_fold(repo, finished):
    project = Pi(repo.root).project
    path = project.store.log_path(finished.session)
    lines = path.read_bytes().splitlines(keepends=True)
    for count in range(1, len(lines) + 1):
        path.write_bytes(b"".join(lines[:count]))
        skimmed = SkimmedRecord(project, finished.session)
        skimmed.catch_up()
        assert Result.of(skimmed) == Result.of(project.read())


def on_a_terminal(repo, *arguments, **environment):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*PI, *arguments], cwd=repo.root, stdout=theirs, env={**os.environ, "TERM": "xterm", **environment}
    )
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:
        shown = b""
        try:
            while piece := screen.read(65536):
                shown += piece
        except OSError:  # On Linux, reading a closed terminal raises an error.
            pass
    assert process.wait() == 0
    return shown


def test_a_terminal_gets_colour_and_a_pager_but_no_escape_from_a_model(repo, model):
    model.set(parent=[write("a\x1b[2J", "\x1b]0;title\x07\n" * 99), "\x9b31m\u202e"])
    cli(repo.root, "run", "Go.")
    plain = on_a_terminal(repo, "lanes", "inspect", NO_COLOR="1", PAGER="cat; echo paged")
    assert plain.endswith(b"paged\r\n") and not any(mark in plain.decode() for mark in "\x1b\x07\x9b\u202e")
    assert b"\x1b[32m" in on_a_terminal(repo, "lanes", "inspect", PAGER="cat")


def test_completion_offers_lanes_and_ops(repo, finished):
    def complete(words):
        script = "import sys; sys.argv[0] = 'pi'; from orchestrator.cli import app; app(prog_name='pi')"
        asked = {
            "_PI_COMPLETE": "complete_bash",
            "COMP_WORDS": words,
            "COMP_CWORD": str(len(words.split()) - 1),
        }
        return subprocess.run(
            [PI[0], "-c", script], cwd=repo.root, env={**os.environ, **asked}, capture_output=True, text=True
        ).stdout.split()

    assert complete("pi lanes inspect m") == ["mover"]
    assert complete(f"pi replay {finished.op[:8]}") == [finished.op]


def test_a_running_lane_is_seen_followed_steered_and_stopped_from_another_process(repo, model):
    go = threading.Event()
    model.set(
        parent=[fanout("steered", "stuck", lane("next", after=["stuck"]))],
        steered=[lambda _: go.wait(60) and "Done.", lambda asked: write("heard", asked.last)],
        stuck=[write("kept", ""), bash("sleep 600")],
    )
    quiet = {"cwd": repo.root, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    running = subprocess.Popen([*PI, "plan", "--fanout", "Go.", "--json"], **quiet)
    model.wait_for("stuck", 1)
    model.wait_for("steered", 0)
    followers = [
        subprocess.Popen([*PI, *words.split()], **quiet)
        for words in ("lanes inspect steered -f", "log -f", "lanes list -w")
    ]
    assert [each["activity"] for each in cli_json(repo.root, "lanes", "list")] == [
        "thinking",
        "bash sleep 600",
        None,
    ]
    cli(repo.root, "lanes", "steer", "steered", "Use tabs.")
    cli(repo.root, "lanes", "stop", "stuck")
    go.set()
    assert [each["status"] for each in json.loads(running.communicate(timeout=60)[0])["lanes"]] == [
        "merged",
        "stopped",
        "skipped",
    ]
    assert ["merged" in follower.communicate(timeout=60)[0] for follower in followers] == [True] * 3
    assert "already ended" in cli(repo.root, "lanes", "stop", "steered", status=2).stderr
    cli(repo.root, "replay")
    assert repo.files() == {"heard": "Use tabs.", "kept": ""}


async def test_steering_and_stopping_survive_a_crash(repo, model):
    model.set(parent=[fanout("a", "b")], a=[lambda asked: write("a", asked.last)])
    pi = Pi(repo.root, apply=False)
    path = pi.project.store.log_path((await pi.fanout("Go.")).session)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:4]))
    await pi.steer("a", "Use tabs.")
    await pi.stop("b")
    model.asked.clear()
    assert statuses(await pi.replay()) == {"a": "merged", "b": "stopped"}
    assert (model.requests("a")[0].last, model.requests("b")) == ("Use tabs.", [])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a directory away")
async def test_only_the_owner_can_reach_a_lane(repo, model):
    model.set(parent=[400])
    pi = Pi(repo.root)
    os.chown(pi.project.store.directory / (await pi.run("Go.")).session, 65534, 65534)
    with pytest.raises(UserError, match="belongs to another user"):
        await pi.steer("parent", "Mine now.")


async def test_blame_reaches_back_through_earlier_sessions(repo, model):
    repo.commit({"f": "0\n"})
    sessions = []
    for content, apply in (("0\n1\n", True), ("0\n1\n2\n", False), ("0\n1\n2\n3\n", True)):
        model.set(parent=[write("f", content)])
        sessions.append((await Pi(repo.root, apply=apply).run(f"Write {content!r}.")).session)
    first, _, last = sessions
    assert [each["session"] for each in cli_json(repo.root, "blame", "f")] == [None, first, last, last]


@pytest.mark.parametrize(("turns", "status"), [([write("a", "")], "merged"), ([], "unchanged")])
async def test_the_parent_of_a_finished_job_is_not_shown_as_waiting(repo, model, turns, status):
    model.set(parent=turns)
    await Pi(repo.root).run("Go.")
    assert [each["status"] for each in cli_json(repo.root, "lanes", "inspect")] == [status]
