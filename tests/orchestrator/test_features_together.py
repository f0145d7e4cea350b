"""The promises hold where features meet: -c, forks, retries, nested lanes, conversations and undo."""

import shutil
from pathlib import Path

import pytest
import trio

from oplog import content_id
from orchestrator import Observer, Pi, UserError
from orchestrator.api.conversation import Conversation
from orchestrator.session.skim import SkimmedRecord
from orchestrator.upkeep import gc
from tests.script import bash, edit, fanout, lane, statuses, write


class Yes(Observer):
    async def confirm(self, action):
        return True

    async def confirm_changes(self, record, changes):
        return True


async def test_resolve_does_not_land_a_lane_of_a_job_that_was_set_aside(repo, model):
    repo.commit({"f": "0\n", "g": "0\n"})
    model.set(
        parent=[fanout("a", "b"), "Done.", "Hello.", fanout("c", "d")],
        a=[write("f", "a\n")],
        b=[[write("f", "b\n"), write("junk", "b")]],
        c=[write("g", "c\n")],
        d=[write("g", "d\n")],
    )

    class No(Yes):
        async def confirm_changes(self, record, changes):
            return False

    talk = Conversation(repo.root, observer=No(), merge={"*": "manual"})
    assert statuses(await talk.fanout("One."))["b"] == "conflicted"
    await talk.say("Forget that.")
    assert statuses(await talk.fanout("Two.")) == {"c": "merged", "d": "conflicted"}
    await Pi(repo.root).resolve("d", "theirs")
    assert repo.files() == {"f": "0\n", "g": "d\n"}


async def test_a_later_edit_does_not_land_a_lane_that_the_user_left_behind(repo, model):
    repo.commit({"f": "0\n"})
    model.set(
        parent=[fanout("a", "b"), "Done.", write("f", "later\n")],
        a=[write("f", "a\n")],
        b=[[write("f", "b\n"), write("junk", "b")]],
    )

    class No(Yes):
        async def confirm_changes(self, record, changes):
            return [c.path for c in changes] == ["f"]

    pi = Pi(repo.root, merge={"*": "manual"})
    await pi.fanout("One.")
    await pi.apply()
    await Conversation(repo.root, observer=No(), keep_history=True).say("Change f.")
    assert repo.files() == {"f": "later\n"}


@pytest.mark.parametrize("mode", ["auto", "read-only"])
async def test_a_chat_turn_does_not_apply_work_whose_check_failed(repo, model, mode):
    repo.commit({"f": "0\n"})
    model.set(parent=[fanout("a")], a=[write("broken", "x")])
    first = await Pi(repo.root, check="test ! -e broken").fanout("One.")
    assert first.check["passed"] is False
    await Conversation(repo.root, observer=Observer(), keep_history=True, mode=mode).say("Why did it fail?")
    assert repo.files() == {"f": "0\n"}


async def test_a_read_only_run_applies_nothing(repo, model):
    repo.commit({"f": "0\n"})
    model.set(parent=[write("f", "1\n")])
    await Pi(repo.root, apply=False).run("One.")
    await Pi(repo.root, mode="read-only").run("Explain it.", keep_history=True)
    assert repo.files() == {"f": "0\n"}


async def test_checkout_keeps_work_that_is_not_yet_applied(repo, model):
    repo.commit({"f": "0\n"})
    model.set(parent=[write("f", "1\n"), {"tool": "checkout", "command": "true"}])
    await Conversation(repo.root, observer=Yes(), apply=False).say("One.")
    await Pi(repo.root).apply()
    assert repo.files() == {"f": "1\n"}


async def test_checkout_keeps_carried_work_that_the_user_confirmed(repo, model):
    repo.commit({"f": "0\n"})
    model.set(
        parent=[fanout("ok", "bad"), "Done.", {"tool": "checkout", "command": "git status"}],
        ok=[write("wanted", "x")],
        bad=[400],
    )
    talk = Conversation(repo.root, observer=Yes())
    await talk.fanout("Go.")
    await talk.say("Commit what there is.")
    assert "wanted" in repo.files()


async def test_undo_after_checkout_does_not_claim_what_it_did_not_do(repo, model):
    repo.commit({"f": "0\n"})
    model.set(parent=[{"tool": "checkout", "command": "echo 1 > f"}])
    talk = Conversation(repo.root, observer=Yes())
    await talk.say("One.")
    with pytest.raises(UserError, match="nothing to undo"):
        await talk.undo_last()


async def test_a_written_plan_continued_after_a_failure_can_finish(repo, model):
    repo.commit({"a.txt": "0\n"})
    pi = Pi(repo.root)
    assert (await pi.fanout_each(["*.txt"], run="false")).status == "incomplete"
    await pi.fanout_each(["*.txt"], run="echo 1 > a.txt", keep_history=True)
    result = await pi.replay()
    assert result.status == "done", statuses(result)


async def test_a_fork_keeps_the_work_of_a_siblings_own_lanes(repo, model):
    repo.commit({"f": "0\n"})

    def x_first(_):
        model.wait_for("kid", 0)
        return write("x", "x")

    def kid_first(_):
        model.wait_for("x", 1)
        return write("kid", "k")

    model.set(parent=[fanout("x", "host")], x=[x_first], host=[fanout("kid")], kid=[kid_first])
    pi = Pi(repo.root, apply=False, depth_max=3)
    assert (await pi.fanout("Go.")).files == ["kid", "x"]
    op = next(op for op in pi.project.read().find_lane("x").log if op.kind == "performed")
    result = await pi.fork(op.id)
    assert (result.files, result.status) == (["kid", "x"], "done"), statuses(result)


async def test_nested_lanes_of_one_name_can_all_be_retried(repo, model):
    repo.commit({"f": "0\n"})
    model.set(parent=[fanout("p", "q")], p=[fanout("tests")], q=[fanout("tests")], tests=[400])
    pi = Pi(repo.root, depth_max=3)
    await pi.fanout("Go.")
    model.set(tests=[])
    await pi.replay()
    result = await pi.replay()
    assert result.status == "done", statuses(result)


async def test_a_new_job_runs_a_failed_check_again(repo, model):
    repo.commit({".gitignore": "deps\n"})
    model.set(parent=[write("f", "1")])
    pi = Pi(repo.root, check="test -e deps/lib")
    assert (await pi.run("One.")).status == "incomplete"
    repo.write({"deps/lib": ""})
    assert (await pi.run("I installed it.", keep_history=True)).check["passed"]


async def test_skimmed_agrees_after_the_parent_settles(repo, model):
    text = "".join(f"{n}\n" for n in range(20))
    repo.commit({"f": text})
    model.set(
        parent=[fanout("a", "b"), edit("f", "A\n", "AB\n")],
        a=[edit("f", "0\n1\n2\n", "0\nA\n2\n")],
        b=[edit("f", "0\n1\n2\n", "0\nB\n2\n", "18\n", "BB\n")],
    )
    pi = Pi(repo.root, merge={"*": "manual"}, apply=False)
    result = await pi.fanout("Go.")
    assert statuses(result) == {"a": "merged", "b": "merged"}
    quick = SkimmedRecord(pi.project, result.session)
    quick.catch_up()
    assert quick.state.parent.tree.id == pi.project.read().state.parent.tree.id


async def test_gc_drops_a_session_whose_carried_work_was_applied(repo, model):
    model.set(parent=[write("f", "1")])
    await Pi(repo.root, apply=False).run("One.")
    assert (await Pi(repo.root).run("Two.", keep_history=True)).applied
    assert gc.collect(Pi(repo.root).project, keep_days=0, unapplied=False, dry_run=True).kept == {}


@pytest.mark.parametrize("field", ["run", "check"])
async def test_a_nul_in_a_planned_command_is_no_crash(repo, model, field):
    repo.commit({"f": "0\n"})
    model.set(parent=[fanout(lane("a", **{field: "echo \0"}))])
    assert statuses(await Pi(repo.root).fanout("Go.")) == {}
    assert model.results()[0].startswith("No lane was started.")


async def test_a_lane_that_was_undone_is_not_applied_again_by_a_retry(repo, model):
    repo.commit({"f": "0\n"})
    model.set(parent=[fanout("a", "b", "c")], a=[write("a", "")], b=[write("b", "")], c=[400])
    pi = Pi(repo.root)
    await pi.fanout("Go.")
    await pi.apply()
    await pi.undo("a")
    model.set(c=[write("c", "")])
    await pi.replay()
    assert "a" not in repo.files()


async def test_an_interrupted_checkout_is_told_as_unknown(repo, model):
    repo.commit({"f": "0\n"})
    model.set(parent=[{"tool": "checkout", "command": "touch began; sleep 20"}])
    talk = Conversation(repo.root, observer=Yes())
    async with trio.open_nursery() as nursery:
        nursery.start_soon(talk.say, "One.")
        while not (repo.root / "began").exists():  # noqa: ASYNC110
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    await talk.say("Two.")
    assert "unknown" in model.results()[0]


async def test_undo_reaches_past_a_session_that_the_user_reverted_or_forked(repo, model):
    repo.commit({"f": "0\n"})
    pi = Pi(repo.root)
    model.set(parent=[write("zero", "")])
    await pi.run("Zero.")
    model.set(parent=[write("one", ""), "Done.", write("two", "")])
    await pi.run("One.")
    last = await pi.run("Two.", keep_history=True)
    await pi.undo()
    await pi.fork(last.op)
    for _ in range(3):
        await pi.undo()
    assert repo.files() == {"f": "0\n"}


async def test_a_secret_in_the_goal_is_not_logged(repo, model, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "Zx81kkQp02LmNv77")
    result = await Pi(repo.root).run("Why is Zx81kkQp02LmNv77 refused?")
    assert "Zx81kkQp02LmNv77" not in str(model.asked[-1].body)
    assert "Zx81kkQp02LmNv77" not in Pi(repo.root).project.store.log_path(result.session).read_text()


async def test_a_conflict_inside_a_private_key_is_redacted(repo, model):
    def rotate(n):
        return bash(f'perl -pi -e "s/MADEUP.*/$(echo {n} | git hash-object --stdin)/" dev.pem')

    repo.commit({"dev.pem": f"-----BEGIN PRIVATE KEY-----\n{'MADEUP' * 9}\n-----END PRIVATE KEY-----\n"})
    model.set(parent=[fanout("a", "b")], a=[rotate(1)], b=[rotate(2)])
    await Pi(repo.root).fanout("Go.")
    assert "<<<<<<<" in model.requests("b")[2].last
    assert content_id(b"1\n") not in str([each.body for each in model.asked])


async def test_a_run_after_an_audit_with_a_failed_lane_is_applied(repo, model):
    repo.commit({"a.py": "x = 1\n"})

    class Audit(dict):
        def get(self, name, default):
            return [write("a.py", "x = 2\n")] if name == "parent" else [400]

    model.turns = Audit()
    pi = Pi(repo.root)
    await pi.audit("Bugs?")
    result = await pi.run("Fix it.", keep_history=True)
    assert result.applied, (result.status, statuses(result))


async def test_the_parent_hears_that_a_nested_lane_failed(repo, model):
    repo.commit({"f": "0\n"})
    model.set(parent=[fanout("p")], p=[write("p", ""), fanout("kid")], kid=[400])
    result = await Pi(repo.root, depth_max=3).fanout("Go.")
    assert result.status == "incomplete"
    assert "kid" in model.results()[0], model.results()[0]


async def test_what_a_lane_would_not_hear_is_refused_in_a_fork_of_a_fork(repo, model):
    model.set(parent=[fanout("b", "a")], a=[write("a", "")], b=[write("b", "")])
    pi = Pi(repo.root, apply=False, jobs=1)
    await pi.fanout("Go.")
    ended = next(op for op in pi.project.read().find_lane("b").log if op.kind == "forked")
    second = await pi.fork(ended.id)
    with pytest.raises(UserError, match="would not hear"):
        await pi.fork(second.lanes[1].op, say="Hear this.")


async def test_a_hook_on_bash_also_sees_a_lanes_run_command(repo, model, home):
    shutil.copytree(Path(__file__).parents[2] / "scenarios/extensions", home / ".pi/lanes/extensions")
    repo.commit({"f": "0\n", "g": "0\n"})
    model.set(parent=[bash("rm -rf g"), fanout(lane("a", run="rm -rf f"))])
    await Pi(repo.root).fanout("Go.")
    assert repo.files().keys() == {"f", "g"}
