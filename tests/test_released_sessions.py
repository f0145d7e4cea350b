"""A session that a released version stored opens, whole, in every later one.

The expected values are those that the released version gave. Only the command and `Pi` are used.
"""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from orchestrator import Pi, UserError
from tests.script import cli, cli_json, edit, read, statuses, write

FIXTURES = Path(__file__).parent / "fixtures/format-1"

COMMIT = "f1e5e6753104b02507828c253f2433bcc9a05f81"
COMMITTED = {"list.txt": "list:\n", "name.txt": "fetch_user\n", "old.txt": "obsolete\n"}
BEFORE_THE_APPLY = {"a.txt": "one\n", "b.txt": "two\n", "gone.txt": "obsolete\n"}


@dataclass
class Released:
    session: str
    status: str
    ops: int
    last_op: str
    verified: int
    tokens: tuple[int, int]
    applied: bool = False
    files: list[str] = field(default_factory=list)
    lanes: list[tuple] = field(default_factory=list)
    """Each lane's name, ID, status, last op, rung and files."""


SESSIONS = {
    "finished": Released(
        session="1cf7c596ce3b",
        status="done",
        ops=42,
        last_op="5ffb95db3fae",
        verified=12,
        tokens=(22711, 426),
        applied=True,
        files=["copy.txt", "list.txt", "name.txt", "old.txt"],
        lanes=[
            ("rename", "d6e8c5cbc51f", "merged", "e5e981799e25", "git", ["name.txt"]),
            ("copy", "9a71361bfbfb", "merged", "c47981f41988", "git", ["copy.txt", "old.txt"]),
            ("left", "6048c77ba321", "merged", "a0ef7c7c5afb", "git", ["list.txt"]),
            ("right", "bc2d59e16f7f", "merged", "08acfdff1690", "lane", ["list.txt"]),
        ],
    ),
    "crashed": Released(
        session="4744ea5611cf",
        status="crashed",
        ops=15,
        last_op="ecb57dbc8b7c",
        verified=5,
        tokens=(5358, 218),
        files=["a.txt"],
        lanes=[
            ("quick", "73ca55de3b0a", "merged", "4c41c3e5e144", "git", ["a.txt"]),
            ("slow", "73f9d31a8004", "crashed", "de7ec245b0b7", None, ["b.txt", "count.txt"]),
            ("last", "970660e278be", "waiting", "1979a44e76f5", None, []),
        ],
    ),
    "cut-off-apply": Released(
        session="f9c85a7085ad",
        status="crashed",
        ops=21,
        last_op="d534ffe996e4",
        verified=6,
        tokens=(6603, 243),
        files=["a.txt", "b.txt", "gone.txt", "new/c.txt"],
        lanes=[
            ("first", "76f4fd89fe26", "merged", "d48369b4718c", "git", ["a.txt"]),
            ("second", "335a36c1d913", "merged", "7e8a26fd99dc", "git", ["b.txt", "gone.txt", "new/c.txt"]),
        ],
    ),
    "audit": Released(
        session="7c67e3dae27f",
        status="done",
        ops=18,
        last_op="27d4083c8282",
        verified=2,
        tokens=(2665, 178),
        lanes=[
            ("shard-1", "db65c884e9a1", "unchanged", "072d99337001", "git", []),
            ("review-1", "8d4f20b5690f", "unchanged", "c597cf3a10da", "git", []),
        ],
    ),
    "cut-off-audit": Released(
        session="7c67e3dae27f",
        status="crashed",
        ops=8,
        last_op="0300b384a604",
        verified=1,
        tokens=(1313, 106),
        lanes=[("shard-1", "db65c884e9a1", "unchanged", "072d99337001", "git", [])],
    ),
    "conversation": Released(
        session="f3d13d19d360",
        status="done",
        ops=38,
        last_op="d1f5fc6ea936",
        verified=4,
        tokens=(5563, 208),
        applied=True,
        files=["b.txt"],
    ),
    "task-file": Released(
        session="678516010e06",
        status="incomplete",
        ops=7,
        last_op="20bffb215cee",
        verified=2,
        tokens=(0, 0),
        files=["count.txt"],
    ),
    "plan": Released(
        session="079c288498a9", status="done", ops=6, last_op="3b994284f356", verified=0, tokens=(2090, 131)
    ),
}


@pytest.fixture
def restore(repo, monkeypatch):
    """Makes `repo` what the released version left behind, and returns a `Pi` on it."""

    def restore(name):
        if name == "finished":
            for role in ("AUTHOR", "COMMITTER"):
                monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
                monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
                monkeypatch.setenv(f"GIT_{role}_DATE", "2020-01-01T00:00:00Z")
            repo.commit(COMMITTED)
            assert repo.git("rev-parse", "HEAD").strip() == COMMIT
            repo.git("update-ref", f"refs/pi/main/{COMMIT}", COMMIT)
            repo.write(dict.fromkeys(COMMITTED))
        shutil.copytree(FIXTURES / name / "files", repo.root, dirs_exist_ok=True)
        shutil.copytree(FIXTURES / name / "pi", repo.root / ".git/pi")
        return Pi(repo.root)

    return restore


def stored_log(name):
    return (FIXTURES / name / "pi" / SESSIONS[name].session / "log.jsonl").read_bytes()


def current_log(repo, name):
    return (repo.root / ".git/pi" / SESSIONS[name].session / "log.jsonl").read_bytes()


def outline(log):
    ops = map(json.loads, log.splitlines())
    return [(op["id"], op["lane"], op["kind"]) for op in ops if op["kind"] != "reserved"]


def turns_asked(model):
    return sorted((asked.lane, asked.turn) for asked in model.asked)


def heard(asked, role):
    return [each["content"] for each in asked.body["messages"] if each["role"] == role and each["content"]]


async def assert_carried_on_soundly(repo, name):
    """The released lines stand as they were, and the new ones continue their chain."""
    assert current_log(repo, name).startswith(stored_log(name))
    assert [each["damage"] for each in cli_json(repo.root, "fsck")] == [[]]
    assert (await Pi(repo.root).verify()).difference is None


@pytest.mark.parametrize("name", SESSIONS)
def test_every_view_shows_a_session_as_the_released_version_did(repo, restore, tmp_path, name):
    released, report = SESSIONS[name], tmp_path / "report.html"
    restore(name)
    files = repo.files()
    views = [
        ("fsck", "--json"),
        ("lanes", "list", "--json"),
        ("log", "--json"),
        ("lanes", "inspect"),
        ("report", "-o", str(report)),
    ]
    # The views only read, so they can run side by side.
    with ThreadPoolExecutor() as pool:
        health, lanes, log, transcript, _ = pool.map(lambda view: cli(repo.root, *view).stdout, views)
    assert [
        (each["session"], each["ops"], each["torn_bytes"], each["damage"]) for each in json.loads(health)
    ] == [(released.session, released.ops, 0, [])]
    keys = ("name", "id", "status", "op", "rung", "files")
    assert [tuple(lane[key] for key in keys) for lane in json.loads(lanes)] == released.lanes
    assert outline(log) == outline(stored_log(name))
    assert [op for op, _, _ in outline(log) if op not in transcript] == []
    page = report.read_text()
    assert [
        each for each in (released.session, *(lane[1] for lane in released.lanes)) if each not in page
    ] == []
    assert (current_log(repo, name), repo.files()) == (stored_log(name), files)


@pytest.mark.parametrize("name", SESSIONS)
async def test_a_session_has_its_released_result_and_verifies(restore, name):
    released, pi = SESSIONS[name], restore(name)
    result = pi.result()
    assert (result.session, result.op, result.status) == (released.session, released.last_op, released.status)
    assert (result.applied, result.files) == (released.applied, released.files)
    assert (result.usage.input, result.usage.output) == released.tokens
    verdict = await pi.verify()
    assert (verdict.difference, verdict.skipped, verdict.compared) == (None, [], released.verified)


async def test_a_finished_fanout_is_only_shown_by_replay_and_can_be_undone_and_applied_again(
    repo, restore, model
):
    pi = restore("finished")
    applied = repo.files()
    cli(repo.root, "replay", "--verify")
    result = await pi.replay()
    assert (result.answer, result.check) == (
        "Renamed and listed.",
        {"command": "grep -q load_user copy.txt", "passed": True},
    )
    assert (model.asked, current_log(repo, "finished")) == ([], stored_log("finished"))
    await pi.undo("right")
    assert repo.files() == {**applied, "list.txt": "list: left\n"}
    await pi.undo()
    assert repo.files() == {**COMMITTED, "notes.txt": "mine\n"}
    await pi.apply()
    assert repo.files() == applied


async def test_the_part_of_an_output_that_was_cut_can_still_be_read(restore, model):
    pi = restore("finished")
    saved = "output:e5cb460aacd0d965d0b534fff08fdf08bd4f8248"
    assert saved.encode() in stored_log("finished") and b"line 200 " not in stored_log("finished")
    # The parent has had three replies.
    model.set(parent=[None, None, None, read(saved, offset=200, limit=1)])
    await pi.run("What was line 200?", keep_history=True)
    assert model.results()[-1].startswith("line 200 of a long output\n")


async def test_a_killed_fanout_is_finished_without_buying_a_reply_again_and_can_be_undone(
    repo, restore, model
):
    pi = restore("crashed")
    model.set(slow=[None, None, read("count.txt")], last=[write("c.txt", "THREE\n")])
    result = await pi.replay()
    assert turns_asked(model) == [("last", 0), ("last", 1), ("parent", 1), ("slow", 2), ("slow", 3)]
    assert model.results("slow")[-3:] == [
        "Edited b.txt.",
        "[Exit status 0. Changed: count.txt (added).]",
        "once\n",
    ]
    assert (result.session, result.op, result.status, result.applied) == (
        "4744ea5611cf",
        "af23b7bf8680",
        "done",
        True,
    )
    assert [(lane.id, lane.status) for lane in result.lanes] == [
        (lane[1], "merged") for lane in SESSIONS["crashed"].lanes
    ]
    assert result.check == {"command": "grep -q TWO b.txt", "passed": True}
    assert repo.files() == {"a.txt": "ONE\n", "b.txt": "TWO\n", "c.txt": "THREE\n", "count.txt": "once\n"}
    await pi.undo()
    assert repo.files() == {"a.txt": "one\n", "b.txt": "two\n"}
    await assert_carried_on_soundly(repo, "crashed")


async def test_an_apply_that_was_cut_off_is_finished_and_can_be_undone(repo, restore, model):
    pi = restore("cut-off-apply")
    assert repo.files() == {**BEFORE_THE_APPLY, "a.txt": "ONE\n"}
    result = await pi.replay()
    assert (result.op, result.status, result.applied, model.asked) == ("d91aabe95f67", "done", True, [])
    assert repo.files() == {"a.txt": "ONE\n", "b.txt": "TWO\n", "new/c.txt": "THREE\n"}
    await pi.undo()
    assert repo.files() == BEFORE_THE_APPLY
    await assert_carried_on_soundly(repo, "cut-off-apply")


async def test_an_apply_that_was_cut_off_can_be_undone_without_a_replay(repo, restore):
    await restore("cut-off-apply").undo()
    assert repo.files() == BEFORE_THE_APPLY


def assert_audited(audit, *rulings):
    assert [
        (each.path, each.line, each.quote, each.severity, each.fingerprint) for each in audit.findings
    ] == [
        ("app.js", 1, "eval(input);", "high", "3001952c0be6243eecffdfb6"),
        ("app.js", 2, "eval('1 + 1');", "low", "d087cc8889d878865063a6c5"),
    ]
    assert {(each.title, each.detail) for each in audit.findings} == {("Uses eval", "It runs input.")}
    assert tuple((each.verdict, each.reason) for each in audit.findings) == rulings
    coverage = audit.coverage
    assert (coverage.examined, coverage.failed, coverage.reused) == (["app.js", "clean.js"], [], [])
    assert coverage.skipped == [{"path": "vendor/lib.js", "reason": "vendored"}]


def test_an_audit_keeps_its_findings_verdicts_and_coverage(restore):
    assert_audited(restore("audit").result().audit, ("confirmed", "It is input."), ("refuted", "A constant."))


async def test_an_audit_that_was_cut_off_gets_only_its_review_under_the_released_ids(repo, restore, model):
    pi = restore("cut-off-audit")
    assert_audited(pi.result().audit, ("unchecked", ""), ("unchecked", ""))
    verdicts = [
        {"finding": 1, "verdict": "confirmed", "reason": "It is input."},
        {"finding": 2, "verdict": "refuted", "reason": "A constant."},
    ]
    model.turns["review-1"] = [{"tool": "verdict", "verdicts": verdicts}]
    result = await pi.replay()
    assert (result.status, turns_asked(model)) == ("done", [("review-1", 0), ("review-1", 1)])
    assert_audited(result.audit, ("confirmed", "It is input."), ("refuted", "A constant."))
    replayed = [op for op in outline(current_log(repo, "cut-off-audit")) if "resumed" not in op]
    assert replayed == outline(stored_log("audit"))
    await assert_carried_on_soundly(repo, "cut-off-audit")


async def test_undo_takes_back_the_turns_of_a_conversation_that_still_stand(repo, restore):
    pi = restore("conversation")
    cli(repo.root, "undo")
    assert repo.files() == {"a.txt": "one\n"}
    # The second turn was undone and the third rewound, so the first is next.
    await pi.undo()
    assert repo.files() == {"a.txt": "zero\n"}
    with pytest.raises(UserError, match="nothing to undo"):
        await pi.undo()


async def test_a_conversation_goes_on_with_its_history_and_without_what_was_rewound(repo, restore, model):
    restore("conversation")
    # Six of its eight replies are left after the rewind.
    model.set(parent=[*[None] * 6, write("c.txt", "five\n")])
    cli(repo.root, "run", "-c", "Five.")
    assert turns_asked(model) == [("parent", 6), ("parent", 7)]
    first = model.asked[0]
    assert [text.splitlines()[-1].removeprefix("Task: ") for text in heard(first, "user")] == [
        "One.",
        "Two.",
        "The user has undone your last change, to undone.txt.",
        "Four.",
        "Five.",
    ]
    assert heard(first, "assistant") == ["Edited a.", "Wrote undone.", "Wrote b."]
    assert heard(first, "tool") == ["Edited a.txt.", "Wrote undone.txt.", "Wrote b.txt."]
    assert repo.files() == {"a.txt": "one\n", "b.txt": "four\n", "c.txt": "five\n"}
    await assert_carried_on_soundly(repo, "conversation")


async def test_a_task_file_goes_on_from_the_step_that_failed_and_can_be_undone(repo, restore):
    pi = restore("task-file")
    assert pi.result().detail == "Step 2 failed: [Exit status 1.]"
    # Step 2 waits for this ignored file.
    repo.write({"ready.tmp": ""})
    before = repo.files()
    result = await pi.replay()
    assert (result.session, result.op, result.status) == ("678516010e06", "67e789689466", "done")
    assert repo.files() == {**before, "count.txt": "once\n", "after.txt": "once"}
    await pi.undo()
    assert repo.files() == before
    assert current_log(repo, "task-file").startswith(stored_log("task-file"))


async def test_a_written_plan_continues_its_session_and_its_lanes_inherit_the_exploration(
    repo, restore, model
):
    pi = restore("plan")
    before = repo.files()
    model.set(core=[edit("name.txt", "fetch", "load")], callers=[write("caller.txt", "load_user\n")])
    cli(repo.root, "plan", "--fanout", "--from", "PLAN.md")
    result = pi.result()
    assert (result.session, statuses(result)) == ("079c288498a9", {"core": "merged", "callers": "merged"})
    assert [lane.id for lane in result.lanes] == ["c088e32d1ea1", "b8978fa11a96"]
    assert result.check == {"command": "cmp name.txt caller.txt", "passed": True}
    assert model.results("core")[0] == "fetch_user\n"
    assert "The new name is load_user." in model.requests("core")[0].last
    assert repo.files() == {**before, "name.txt": "load_user\n", "caller.txt": "load_user\n"}
    await pi.undo()
    assert repo.files() == before
    await assert_carried_on_soundly(repo, "plan")


def test_an_output_that_format_1_saved_is_still_found_missing(repo, restore):
    restore("finished")
    saved = re.search(rb"output:([0-9a-f]{40})", stored_log("finished"))[1].decode()
    (repo.root / ".git/pi/.blobs" / saved).unlink()
    assert saved in cli(repo.root, "fsck", status=1).stdout
