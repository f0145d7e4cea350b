import shutil
from pathlib import Path

import pytest

from oplog import CorruptLog, ops
from orchestrator import ApplyRefused, Pi, UserError
from orchestrator.upkeep.fsck import examine
from orchestrator.upkeep.gc import collect
from tests.repos import Repo
from tests.script import bash, cli, edit, fanout, lane, read, statuses, without_cost, write

TEXT = "".join(f"line {n}\n" for n in range(10))


def logged(pi, session=None):
    return list(pi.project.store.read(pi.project.store.find_session(session)))


def cut_after(pi, count, torn=b""):
    path = pi.project.store.log_path(pi.project.store.find_session(None))
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:count]) + torn)


def op_of(pi, name, kind, index=0):
    return [op for op in pi.project.read().find_lane(name).log if op.kind == kind][index]


@pytest.mark.parametrize("part", range(2))
async def test_a_log_cut_after_any_record_replays_to_the_same_end(repo, model, tmp_path, part, long):
    repo.commit({"shared": TEXT, "gone": ""})
    repo.write({"dirty": "x" * 5000})
    shutil.copytree(repo.root, tmp_path / "before")
    model.set(
        parent=[
            write("api", ""),
            fanout("a", "b", lane("c", after=["a", "b"], run="cat a >> c"), check="test -f c"),
        ],
        a=[[edit("shared", "line 0", "a"), bash("echo a >> a; rm gone")]],
        b=[
            edit("shared", "line 9", "b"),
            edit("shared", "line 0", "b"),
            "Done.",
            write("shared", "resolved"),
        ],
    )
    whole = await Pi(repo.root).fanout("Go.")
    all_ops = logged(Pi(repo.root))
    assert whole.applied and whole.lanes[1].rung == "lane"
    for count in range(1 + part, len(all_ops) + 1, 2 if long else 5):
        source = repo.root if any(op.kind == "applied" for op in all_ops[:count]) else tmp_path / "before"
        copy = Repo(shutil.copytree(source, tmp_path / f"cut-{count}"))
        shutil.copytree(repo.root / ".git/pi", copy.root / ".git/pi", dirs_exist_ok=True)
        cut_after(pi := Pi(copy.root), count, torn=b'{"seq":')
        model.asked.clear()
        result = await pi.replay(all_ops[count // 2].id)
        assert (count, without_cost(result), copy.files()) == (count, without_cost(whole), repo.files())
        cut_off = {op.lane: op for op in all_ops[:count] if op.kind in ("reserved", "replied")}.values()
        charged = sum(op.usage.output for op in cut_off if op.kind == "reserved")
        assert result.usage.output == whole.usage.output + charged
        assert {op.id for op in logged(pi) if not op.incidental} == {
            op.id for op in all_ops if not op.incidental
        }
        assert len(model.asked) == sum(isinstance(op, ops.Replied) for op in all_ops[count:])


async def test_replaying_a_finished_session_changes_nothing(repo, model):
    model.set(parent=[write("a", "1")])
    pi = Pi(repo.root)
    result = await pi.run("Go.")
    repo.write({"a": "mine"})
    assert await pi.replay() == result
    assert (len(model.asked), repo.files()) == (2, {"a": "mine"})


async def test_one_replay_continues_all_that_failed_and_nothing_that_finished(repo, model):
    model.set(
        parent=[fanout("ok", "bad", lane("next", after=["bad"])), 400],
        ok=[write("ok", "")],
        bad=[write("half", ""), 400],
    )
    pi = Pi(repo.root)
    first = await pi.fanout("Go.")
    model.set(parent=["", "Fine."], bad=["", write("rest", "")], next=[write("next", "")])
    model.asked.clear()
    result = await pi.replay()
    assert (result.session, result.status, [each.id for each in result.lanes]) == (
        first.session,
        "done",
        [each.id for each in first.lanes],
    )
    assert [(asked.lane, asked.turn) for asked in model.asked] == [
        ("bad", 1),
        ("bad", 2),
        ("next", 0),
        ("next", 1),
        ("parent", 1),
    ]
    assert repo.files().keys() == {"ok", "half", "rest", "next"}


async def test_a_mistyped_check_can_be_corrected_without_running_the_lanes_again(repo):
    repo.commit({"a": ""})
    assert (await Pi(repo.root, check="pytset").fanout_each(["a"], run="echo x >> a")).status == "incomplete"
    assert (await Pi(repo.root, check="true").replay()).check == {"command": "true", "passed": True}
    assert repo.read("a") == "x\n"


async def test_a_quota_error_pauses_the_job(repo, model):
    model.set(parent=[fanout("a", "b")], a=[402], b=[write("b", "")])
    pi = Pi(repo.root)
    assert (await pi.fanout("Go.")).status == "paused"
    model.set(a=[write("a", "")])
    assert statuses(await pi.replay()) == {"a": "merged", "b": "merged"}


async def test_replay_keeps_the_logged_model_and_permissions(repo, model, monkeypatch):
    model.set(parent=[write("a", "")])
    await Pi(repo.root, mode="read-only").run("Go.")
    cut_after(pi := Pi(repo.root), 1)
    monkeypatch.setenv("PI_MODEL", "openai-chat/other")
    await pi.replay()
    assert ({asked.body["model"] for asked in model.asked}, repo.files()) == ({"scripted"}, {})


async def test_an_interrupted_command_that_could_reach_outside_is_not_run_again(repo, model, tmp_path):
    model.set(parent=[bash(f"echo once >> {tmp_path}/outside; touch inside")])
    pi = Pi(repo.root, sandbox={"confined": False}, mode="auto", apply=False)
    await pi.run("Go.")
    cut_after(pi, op_of(pi, "parent", "began").seq)
    result = await pi.replay()
    assert "outcome there is unknown" in model.results()[0]
    assert ((tmp_path / "outside").read_text(), result.files) == ("once\n", [])


async def test_after_a_crash_setup_runs_again_and_the_model_hears_that_scratch_is_gone(repo, model):
    repo.commit({".gitignore": "*.tmp"})
    model.set(parent=[bash("touch mine.tmp"), bash("ls *.tmp")])
    pi = Pi(repo.root, setup="touch setup.tmp")
    await pi.run("Go.")
    assert model.results()[1] == "mine.tmp\nsetup.tmp\n[Exit status 0.]"
    cut_after(pi, op_of(pi, "parent", "performed").seq)
    await pi.replay()
    assert model.results()[1].startswith("setup.tmp\n[What earlier commands installed")


async def test_a_crash_in_the_middle_of_an_apply_is_finished(repo, model):
    repo.commit({"a": TEXT, "b": TEXT, "gone": ""})
    model.set(parent=[[edit("a", "line 0", "new"), edit("b", "line 0", "new"), bash("rm gone")]])
    pi = Pi(repo.root)
    await pi.run("Go.")
    cut_after(pi, op_of(pi, "parent", "applying").seq)
    repo.write({"b": TEXT + "mine\n", "gone": ""})
    assert pi.result().status == "crashed"
    assert (await pi.replay()).applied
    new = TEXT.replace("line 0", "new")
    assert repo.files() == {"a": new, "b": new + "mine\n"}


def test_undoing_a_cut_off_apply_keeps_a_later_edit_and_no_replay_applies_it_again(repo):
    repo.commit({"a": TEXT, "b": TEXT})
    cli(repo.root, "plan", "--fanout", "-y", "--each", "*", "--run", "sed -i 1inew {files}")
    cut_after(pi := Pi(repo.root), op_of(pi, "parent", "applying").seq)
    repo.write({"b": f"new\n{TEXT}mine\n"})
    cli(repo.root, "undo")
    cli(repo.root, "replay", status=1)
    assert repo.files() == {"a": TEXT, "b": TEXT + "mine\n"}


async def test_a_fork_goes_back_in_one_lane_and_buys_no_other_reply_again(repo, model):
    def wrong_unless_told(asked):
        return write("x", "right" if asked.last == "Take care." else "wrong")

    model.set(
        parent=[fanout("x", "other", lane("next", after=["x"], run="cp x next"))],
        x=[write("kept", ""), wrong_unless_told],
        other=[lambda _: model.wait_for("x", 2) or write("other", "")],
    )
    first = await Pi(repo.root, apply=False).fanout("Go.")
    pi = Pi(repo.root, apply=True, model="openai-chat/better")
    before = logged(pi)
    model.asked.clear()
    result = await pi.fork(op_of(pi, "x", "performed").id, say="Take care.")
    assert repo.files() == {"kept": "", "x": "right", "next": "right", "other": ""}
    assert {(asked.lane, asked.body["model"]) for asked in model.asked} == {
        ("x", "better"),
        ("parent", "better"),
    }
    assert result.session != first.session and logged(pi, first.session) == before
    assert {op.id for op in logged(pi)}.isdisjoint(op.id for op in before)
    assert pi.result() == result


async def test_a_fork_can_start_from_any_op_and_from_another_fork(repo, model):
    model.set(parent=[fanout("a", lane("b", after=["a"]))], a=[write("a", "")], b=[write("b", "")])
    pi = Pi(repo.root, apply=False)
    await pi.fanout("Go.")
    for op in logged(pi):
        assert (op.kind, (await pi.fork(op.id)).files) == (op.kind, ["a", "b"])
    for op in logged(pi):
        assert (await pi.fork(op.id, say="Again.")).status == "done"


async def test_damage_is_named_and_the_sound_part_can_be_forked(repo, model):
    model.set(parent=[write("a", ""), write("b", "")])
    pi = Pi(repo.root, apply=False)
    session = (await pi.run("Go.")).session
    sound, path = logged(pi)[2], pi.project.store.log_path(session)
    path.write_bytes(path.read_bytes().replace(b'"seq":4', b'"seq":9'))
    with pytest.raises(CorruptLog, match="damaged at line 4") as raised:
        await pi.replay()
    assert f"pi replay {sound.id} --fork" in raised.value.hint
    assert "line 4" in examine(pi.project, session).damage[0]
    assert (await pi.fork(sound.id)).files == ["a", "b"]


async def test_fsck_finds_a_lost_blob_and_does_not_mind_a_torn_tail(repo, model):
    repo.write({"dirty": "mine"})
    model.set(parent=[[write("big", "x" * 9000), bash("seq 9999")]])
    pi = Pi(repo.root)
    session = (await pi.run("Go.")).session
    cut_after(pi, 99, torn=b"{")
    assert (examine(pi.project, session).damage, examine(pi.project, session).torn_bytes) == ([], 1)
    blobs = list(pi.project.store.blobs.directory.iterdir())
    assert len(blobs) == 4
    for blob in blobs:
        blob.rename(aside := blob.with_name("aside"))
        assert blob.name in examine(pi.project, session).damage[0]
        aside.rename(blob)


async def test_verify_names_the_first_op_that_comes_out_otherwise(repo, model):
    repo.commit({"a": "1", ".gitignore": "*.tmp"})
    repo.write({"x.tmp": "1"})
    steady = [edit("a", "1", "2"), edit("x.tmp", "1", "2"), read("a"), bash("cp a b; exit 3")]
    model.set(parent=[fanout("steady", check="test -f b")], steady=[steady])
    pi = Pi(repo.root)
    await pi.fanout("Go.")
    verdict = await pi.verify()
    assert (verdict.compared, verdict.difference, len(model.asked)) == (6, None, 4)
    model.set(parent=[[write("c", ""), bash("head -c 20 /dev/urandom > noise")]])
    await pi.run("Go.")
    difference = (await pi.verify()).difference
    assert (difference.op, difference.detail) == (
        op_of(pi, "parent", "performed", 1).id,
        "the files are not the same: noise",
    )


async def test_verify_skips_and_lists_commands_that_could_reach_outside(repo, model, tmp_path):
    model.set(parent=[bash(f"echo once >> {tmp_path}/outside")])
    pi = Pi(repo.root, sandbox={"confined": False}, mode="auto")
    await pi.run("Go.")
    assert [each.op for each in (await pi.verify()).skipped] == [op_of(pi, "parent", "performed").id]
    assert (tmp_path / "outside").read_text() == "once\n"


async def test_undo_takes_back_an_apply_and_keeps_the_users_edits(repo, model):
    repo.commit({"a": TEXT, "gone": "1", "both": "1"})
    model.set(
        parent=[
            lambda _: (
                repo.write({"both": "2"})
                or [edit("a", "line 0", "new"), write("both", "2"), bash("mv gone d; mkdir e; touch e/f")]
            )
        ]
    )
    pi = Pi(repo.root)
    await pi.run("Go.")
    applied = repo.files()
    repo.write({"a": applied["a"] + "mine\n"})
    assert not (await pi.undo()).result.applied
    assert repo.files() == {"a": TEXT + "mine\n", "gone": "1", "both": "2"}
    assert logged(pi)[-2].undo
    with pytest.raises(UserError, match="nothing to undo"):
        await pi.undo()
    await pi.apply()
    assert repo.files() == {**applied, "a": applied["a"] + "mine\n"}


async def test_undo_refuses_whole_where_the_user_has_built_on_the_result(repo, model):
    model.set(parent=[[write("a", "1"), write("b", "1")]])
    await Pi(repo.root).run("Go.")
    repo.write({"b": "mine"})
    with pytest.raises(ApplyRefused, match=r"b \(one deleted it"):
        await Pi(repo.root).undo()
    assert repo.files() == {"a": "1", "b": "mine"}


async def test_an_undo_is_not_used_up_where_the_change_is_absent(repo, model):
    model.set(parent=[write("a", "1")])
    await Pi(repo.root).run("Go.")
    repo.write({"a": None})
    with pytest.raises(UserError, match="do not hold that change"):
        await Pi(repo.root).undo()
    assert Pi(repo.root).result().applied


async def test_undo_takes_back_one_lane_and_then_the_rest(repo, model):
    repo.commit({"a": TEXT})
    model.set(
        parent=[fanout("x", "y", lane("z", after=["y"]))],
        x=[edit("a", "line 0", "x")],
        y=[edit("a", "line 9", "y")],
        z=[edit("a", "y", "z")],
    )
    pi = Pi(repo.root)
    await pi.fanout("Go.")
    with pytest.raises(ApplyRefused, match="Later work builds on lane y"):
        await pi.undo("y")
    await pi.undo("x")
    assert repo.read("a") == TEXT.replace("line 9", "z")
    await pi.undo()
    assert repo.read("a") == TEXT


async def test_undo_walks_back_through_jobs_and_sessions(repo, model):
    model.set(parent=[write("a", "1"), "Done.", write("a", "2")])
    pi = Pi(repo.root)
    await pi.run("One.")
    await pi.run("Two.", keep_history=True)
    model.set(parent=[write("a", "3")])
    await pi.run("Three.")
    for expected in ({"a": "2"}, {"a": "1"}, {}):
        await pi.undo()
        assert repo.files() == expected


async def test_gc_keeps_unapplied_work_and_all_that_it_needs(repo, model):
    repo.commit({"a": "1"})
    model.set(parent=[write("old", "o" * 9000)])
    applied = await Pi(repo.root).run("Applied.")
    repo.commit()
    repo.write({"dirty": "mine"})
    model.set(parent=[[write("new", "n" * 9000), edit("dirty", "mine", "ours")]])
    pi = Pi(repo.root, apply=False)
    waiting = await pi.run("Waiting.")
    assert collect(pi.project, keep_days=14, unapplied=False, dry_run=False).dropped == []
    assert collect(pi.project, keep_days=0, unapplied=False, dry_run=True).dropped == [applied.session]
    assert len(pi.project.store.sessions()) == 2
    assert collect(pi.project, keep_days=0, unapplied=False, dry_run=False).kept == {
        waiting.session: "it has work that was not applied"
    }
    assert (pi.project.store.sessions(), len(repo.git("for-each-ref", "refs/pi").splitlines())) == (
        [waiting.session],
        1,
    )
    repo.git("gc", "-q", "--prune=now")
    assert examine(pi.project, waiting.session).damage == []
    collect(pi.project, keep_days=0, unapplied=True, dry_run=False)
    assert (list(pi.project.store.blobs.directory.iterdir()), repo.git("for-each-ref", "refs/pi")) == ([], "")
    assert (await pi.run("Waiting.")).session != waiting.session


async def test_a_stored_session_of_format_1_opens_whole(tmp_path):
    fixture = Path(__file__).parents[2] / "fixtures/format-1"
    repo = Repo(tmp_path / "old")
    shutil.copytree(fixture / "pi", repo.root / ".git/pi")
    pi = Pi(repo.root)
    origin, branch = sorted(pi.project.read_all(), key=lambda record: record.reader.seq, reverse=True)
    assert [examine(pi.project, record.state.id).damage for record in (origin, branch)] == [[], []]
    assert statuses(pi.result(origin.state.id)) == {"edit": "merged", "codemod": "merged", "flaky": "merged"}
    tree = branch.state.parent.tree
    files = {path: branch.contents.read(entry.oid) for path, entry in tree.listing().items()}
    assert files == {
        "a.txt": b"caf\xe9 two\r\n",
        "big.txt": b"x" * 5000,
        "copy.txt": b"caf\xe9 two\r\n",
        "flaky.txt": b"forked",
    }
