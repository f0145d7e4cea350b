import json

import pytest

from orchestrator import Observer, Pi, UserError
from tests.repos import Repo
from tests.script import bash, edit, fanout, lane, read, statuses, write

TEN_LINES = "".join(f"line {n}\n" for n in range(10))


async def test_lanes_fork_the_parents_history_and_tree_and_nothing_else(repo, model):
    repo.commit({"shared": TEN_LINES})
    model.set(
        parent=[
            write("interface", "fixed"),
            fanout("a", "b", lane("c", context="fresh"), brief="Be brief."),
            "All done.",
        ],
        a=[[read("interface"), edit("shared", "line 1", "one"), write("from-a", "")]],
        b=[lambda _: model.wait_for("a", 1) or [read("from-a"), edit("shared", "line 8", "eight")]],
    )
    result = await Pi(repo.root).fanout("The goal.")
    assert (result.status, result.applied, result.answer) == ("done", True, "All done.")
    assert statuses(result) == {"a": "merged", "b": "merged", "c": "unchanged"}
    assert repo.read("shared") == TEN_LINES.replace("line 1", "one").replace("line 8", "eight")
    assert (model.results("a")[1], model.results("b")[1]) == ("fixed", "There is no file from-a.")
    parents, first = model.requests("parent")[1].body, model.requests("a")[0]
    assert (first.body["tools"], first.body["messages"][:-1]) == (parents["tools"], parents["messages"])
    assert (
        "Be brief." in first.last and first.last.endswith("The task of a.") and "task of b" not in first.last
    )
    assert [message["role"] for message in model.requests("c")[0].body["messages"]] == ["system", "user"]


async def test_a_lane_starts_from_its_predecessors_without_waiting_for_unrelated_lanes(repo, model):
    model.set(
        parent=[fanout("slow", "a", "b", lane("c", after=["a", "b"]), lane("d", after=["c"]))],
        slow=[lambda _: model.wait_for("d", 1) or write("slow", "")],
        **{name: [write(name, name)] for name in "abc"},
        d=[read(".")],
    )
    assert (await Pi(repo.root).fanout("Go.")).status == "done"
    assert model.results("d") == ["a\nb\nc"]
    assert repo.files().keys() == {"slow", "a", "b", "c"}


async def test_jobs_bounds_the_lanes_at_work(repo, model):
    model.set(parent=[fanout(*"abcdef")], **{name: [write(name, "")] for name in "abcdef"})
    await Pi(repo.root, jobs=1).fanout("Go.")
    assert [asked.lane for asked in model.asked[1:-1]] == [*"aabbccddeeff"]


async def test_a_failure_skips_its_dependants_and_disturbs_nobody_else(repo, model):
    model.set(
        parent=[fanout("ok", "bad", lane("child", after=["bad"]), lane("grandchild", after=["child"]))],
        ok=[write("ok", "")],
        bad=[write("half", ""), 400],
    )
    pi = Pi(repo.root)
    result = await pi.fanout("Go.")
    assert statuses(result) == {"ok": "merged", "bad": "failed", "child": "skipped", "grandchild": "skipped"}
    assert (result.status, result.applied, repo.files()) == ("incomplete", False, {})
    assert model.results()[0].split("\n")[1].startswith("bad: failed")
    await pi.apply()
    assert repo.files().keys() == {"ok"}


@pytest.mark.parametrize(
    "lanes",
    [
        [lane("a", after=["b"]), lane("b", after=["a"])],
        [lane("a", after=["nobody"])],
        ["a", "a"],
        [lane("a", model="nowhere/x")],
        [],
    ],
)
async def test_a_faulty_plan_goes_back_to_the_parent_before_anything_is_spent(repo, model, lanes):
    model.set(parent=[fanout(*lanes)])
    result = await Pi(repo.root).fanout("Go.")
    assert (result.lanes, {asked.lane for asked in model.asked}) == ([], {"parent"})
    assert model.results()[0].startswith("No lane was started.")


async def test_the_parent_may_decline_to_fan_out(repo, model):
    model.set(parent=[write("a", "1")])
    result = await Pi(repo.root).fanout("Go.")
    assert (result.status, result.lanes, repo.files()) == ("done", [], {"a": "1"})


@pytest.mark.parametrize(("depth", "files"), [(1, set()), (2, {"deep"})])
async def test_lanes_fan_out_only_as_deep_as_configured(repo, model, depth, files):
    model.set(parent=[fanout("a")], a=[fanout("inner")], inner=[write("deep", "")])
    assert (await Pi(repo.root, depth_max=depth, jobs=1).fanout("Go.")).status == "done"
    assert repo.files().keys() == files


async def test_naming_a_lane_again_continues_it_on_the_merged_tree(repo, model):
    model.set(
        parent=[fanout("a", "b"), fanout(lane("a", task="More."))],
        a=[write("a", "1"), "First.", [read("b"), edit("a", "1", "2")]],
        b=[write("b", "from b")],
    )
    result = await Pi(repo.root).fanout("Go.")
    assert statuses(result) == {"a": "merged", "b": "merged"}
    assert model.requests("a")[2].last.endswith("More.")
    assert model.results("a") == ["Wrote a.", "from b", "Edited a."]
    assert repo.files() == {"a": "2", "b": "from b"}


async def test_continuing_a_failed_lane_keeps_its_work(repo, model):
    model.set(
        parent=[fanout("a"), fanout(lane("a", task="Again."))],
        a=[write("first", ""), lambda asked: write("second", "") if "Again." in asked.last else 400],
    )
    assert (await Pi(repo.root).fanout("Go.")).status == "done"
    assert repo.files().keys() == {"first", "second"}


async def test_the_parent_inspects_a_lane(repo, model):
    views = [{"view": "summary"}, {"view": "diff"}, {"search": "WROTE"}, {"lane": "b"}]
    model.set(
        parent=[fanout("a"), [{"tool": "inspect", "lane": "a", **view} for view in views]],
        a=[write("f", "text\n"), "Mine."],
    )
    await Pi(repo.root).fanout("Go.")
    _, summary, diff, found, unknown = model.results()
    assert summary == "a: merged. Files: f.\n  Mine."
    assert diff.endswith("+++ b/f\n@@ -0,0 +1 @@\n+text\n")
    assert found.endswith(":   Wrote f.")
    assert unknown == "You have no lane 'b'. Your lanes: a."


async def test_the_digest_of_many_lanes_is_bounded_and_lists_failures_first(repo, model):
    names = [f"lane-{n}" for n in range(80)]
    model.set(parent=[fanout(*names)], **{name: ["word " * 200] for name in names[:-1]}, **{names[-1]: [400]})
    await Pi(repo.root).fanout("Go.")
    digest = model.results()[0]
    assert len(digest) < 10_000
    assert digest.split("\n")[1].startswith("lane-79: failed")


async def test_ids_and_trees_do_not_depend_on_path_jobs_or_finishing_order(tmp_path, model):
    runs = []
    for jobs in (1, 16):
        repo = Repo(tmp_path / f"clone-{jobs}", {"shared": TEN_LINES})
        model.asked.clear()
        model.set(
            parent=[fanout("a", "b", lane("c", after=["b"]), lane("d", run="echo d > d"), check="test -f d")],
            a=[[bash("sleep 0.3"), edit("shared", "line 0", "a")]],
            b=[edit("shared", "line 4", "b")],
            c=[bash("echo c >> shared")],
        )
        pi = Pi(repo.root, jobs=jobs)
        result = await pi.fanout("Go.")
        logged = sorted((op.id, op.lane, op.kind) for op in pi.project.store.read(result.session))
        runs.append((result.status, result.session, result.op, result.lanes, logged, repo.files()))
    assert runs[0] == runs[1]
    assert runs[0][0] == "done"


async def test_a_plan_changes_nothing_and_its_lanes_inherit_the_exploration(repo, model):
    repo.commit({"a": "explored"})
    model.set(
        parent=[[read("a"), write("a", ""), bash("echo > b")], fanout("x", "y")],
        x=[[read("."), write("x", "")]],
    )
    pi = Pi(repo.root)
    planned = await pi.plan("The goal.")
    assert (planned.status, repo.files().keys(), repo.read("a")) == ("done", {"a", "PLAN.md"}, "explored")
    repo.write({"PLAN.md": repo.read("PLAN.md").replace("The task of x.", "An edited task."), "later": ""})
    result = await pi.fanout_from("PLAN.md")
    assert (result.session, result.status) == (planned.session, "done")
    assert model.requests("x")[0].last.endswith("An edited task.")
    assert model.results("x")[0] == "explored" and model.results("x")[-2] == "a\nlater"
    assert "task of y" not in json.dumps(model.requests("x")[0].body)


async def test_a_plan_replaces_only_an_unedited_plan_of_its_own(repo, model):
    model.set(parent=[fanout("x")])
    pi = Pi(repo.root)
    await pi.plan("First.")
    await pi.plan("Second.")
    assert repo.read("PLAN.md").startswith("# Second.")
    for text in (repo.read("PLAN.md") + "My note.\n", "My own file.\n"):
        repo.write({"PLAN.md": text})
        with pytest.raises(UserError, match="is not a plan as `pi plan` wrote it"):
            await pi.plan("Third.")
        assert (repo.read("PLAN.md"), len(model.asked)) == (text, 2)


async def test_a_plan_from_an_unknown_session_starts_a_new_one_and_says_so(repo, model, tmp_path):
    class Notices(Observer):
        on_notice = (heard := []).append

    model.set(parent=[fanout("x")], x=[write("x", "")])
    await Pi(repo.root).plan("Go.")
    other = Repo(tmp_path / "other", {"PLAN.md": repo.read("PLAN.md")})
    assert (await Pi(other.root, observer=Notices()).fanout_from("PLAN.md")).applied
    assert "starts a new session" in Notices.heard[0]


async def test_a_codemod_needs_no_model_and_reaches_every_file_once(repo):
    names = [f"src/{n}.py" for n in range(20)] + ["it's here.py", "-n.py", "$(touch x).py"]
    repo.commit({**dict.fromkeys(names, ""), "skip.py": "", "notes.txt": ""})
    result = await Pi(repo.root).fanout_each(
        ["**/*.py"], run="echo once | tee -a {files}", exclude=["skip.py"], lanes=3
    )
    assert (result.status, len(result.lanes)) == ("done", 3)
    assert repo.files() == {**dict.fromkeys(names, "once\n"), "skip.py": "", "notes.txt": ""}


async def test_a_failing_check_goes_back_to_the_lane_and_then_fails_it(repo, model):
    model.set(
        parent=[fanout(lane("mends", check="test -f ok"), lane("never", check="echo no; false"))],
        mends=["Trust me.", write("ok", "")],
    )
    assert statuses(await Pi(repo.root).fanout("Go.")) == {"mends": "merged", "never": "failed"}
    assert "failed (exit status 1):\nno" in model.requests("never")[-1].last


async def test_the_users_check_decides_on_the_combined_tree(repo, model):
    model.set(parent=[fanout("a", "b", check="true")], a=[write("a", "")], b=[write("b", "")])
    failed = await Pi(repo.root, check="test -f c").fanout("Go.")
    assert (failed.status, failed.check, repo.files()) == (
        "incomplete",
        {"command": "test -f c", "passed": False},
        {},
    )
    passed = await Pi(repo.root, check="test -f a -a -f b && echo > junk").fanout("Go.")
    assert (passed.status, repo.files().keys()) == ("done", {"a", "b"})


async def test_an_unconfirmed_plan_spends_nothing_and_can_run_later(repo, model):
    class Declining(Observer):
        async def confirm_plan(self, description):
            return False

    model.set(parent=[fanout("a")], a=[write("a", "")])
    assert (await Pi(repo.root, observer=Declining()).fanout("Go.")).status == "paused"
    assert len(model.asked) == 1
    assert (await Pi(repo.root).replay()).applied


async def test_continuing_a_session_keeps_its_history_and_its_unapplied_work(repo, model):
    model.set(parent=[write("a", "1"), "First.", edit("a", "1", "2")])
    await Pi(repo.root, apply=False).run("One.")
    await Pi(repo.root).run("Two.", keep_history=True)
    assert repo.files() == {"a": "2"}
