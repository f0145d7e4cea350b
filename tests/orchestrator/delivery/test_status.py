"""A job is done only if all of its work was delivered, and the check passed on what was delivered."""

import subprocess

import pytest
import trio

from orchestrator import ApplyRefused, Observer, Pi, PiError, UserError
from orchestrator.delivery.atomic import exchange
from tests.script import PI, bash, cli, fanout, lane, write

CHECK = "! grep -r old . --include='*.txt'"
SWEEP = {"globs": ["*.txt"], "run": "sed -i s/old/new/ {files}"}


async def test_the_users_new_file_is_checked_with_the_result_before_it_is_applied(repo):
    repo.commit({"a.txt": "old\n"})
    pi = Pi(repo.root, check=CHECK, apply=False)
    await pi.fanout_each(**SWEEP)
    repo.commit({"b.txt": "old\n"})
    with pytest.raises(ApplyRefused, match=r"(?s)Merged with your own changes, the result fails.*b\.txt"):
        await pi.apply()
    assert (repo.read("a.txt"), pi.result().status) == ("old\n", "incomplete")
    assert (made := await pi.branch("review")).passed is False and not made.complete
    forced = await pi.apply(force=True)
    assert (forced.applied, forced.status, forced.check["passed"]) == (True, "incomplete", False)
    assert (await pi.replay()).status == "incomplete"
    repo.write({"b.txt": "fixed\n"})
    assert ((result := await pi.replay()).status, result.check["passed"]) == ("done", True)


async def test_files_that_keep_changing_stop_the_apply(repo):
    class Restless(Observer):
        def on_op(self, record, op):
            repo.write({"notes": op.id})

    repo.commit({"a.txt": "old\n"})
    result = await Pi(repo.root, observer=Restless(), check=CHECK).fanout_each(**SWEEP)
    assert (result.status, repo.read("a.txt")) == ("incomplete", "old\n")
    assert "changed each time" in result.detail


@pytest.mark.parametrize("switch", [("switch", "-qc", "other"), ("switch", "-q", "--detach")])
async def test_nothing_is_applied_by_itself_after_a_switch_of_branch(repo, model, switch):
    repo.commit({"a": "1"})
    model.set(parent=[lambda _: repo.git(*switch) or write("a", "2")])
    result = await Pi(repo.root).run("Go.")
    assert (result.status, repo.read("a"), "switched branch" in result.detail) == ("incomplete", "1", True)
    assert ((await Pi(repo.root).apply()).status, repo.read("a")) == ("done", "2")


def test_apply_exits_with_1_if_a_lane_is_missing_and_progress_may_be_saved_in_the_repository(repo):
    repo.commit({"a.txt": "old\n", "b.txt": "old\n"})
    sweep = ("plan", "--fanout", "--each", "*.txt", "--lanes", "2", "--run")
    cli(repo.root, *sweep, "test {files} = a.txt && echo new > a.txt", status=1)
    assert "Missing is the work of" in cli(repo.root, "apply", status=1).stdout
    with open(repo.root / "run.log", "w") as log:
        done = subprocess.run(
            [*PI, *sweep, SWEEP["run"], "--check", CHECK], cwd=repo.root, stdout=log, stderr=log
        )
    assert (done.returncode, repo.read("b.txt")) == (0, "new\n")


async def test_files_follows_a_rename_and_a_check_runs_even_without_files(repo):
    repo.commit({"a.js": "x\n"})
    pi = Pi(repo.root, apply=False)
    assert (
        await pi.fanout_each(["*.js"], run="mv a.js a.ts", lane_check="test {files} = a.ts")
    ).status == "done"
    assert (
        await pi.fanout_each(["*.js"], run="rm {files}", lane_check="false {files}")
    ).status == "incomplete"


async def test_a_failed_check_is_run_again_and_a_hang_on_the_base_holds_nothing_up(repo, monkeypatch):
    monkeypatch.setattr("orchestrator.engine.checks.BASELINE_GRACE_S", 0.1)
    repo.commit({"a.txt": "old\n", ".gitignore": "dep\n"})
    for slots in (1, 2):
        pi = Pi(repo.root, check="grep -q old a.txt && sleep 1000; test -f dep", command_jobs=slots)
        with trio.fail_after(60):
            assert (await pi.fanout_each(**SWEEP)).status == "incomplete"
    repo.write({"dep": ""})
    with trio.fail_after(60):
        assert (await Pi(repo.root).replay()).applied


async def test_a_failed_setup_is_not_done_until_the_command_has_run(repo, model):
    model.set(parent=[bash("echo 1 > a"), "Done.", "Still done.", bash("echo 1 > a")])
    result = await Pi(repo.root, setup="exit 7").run("Go.")
    assert (result.status, "`setup` failed" in result.detail) == ("incomplete", True)
    assert ((await Pi(repo.root, setup="true").replay()).status, repo.files()) == ("done", {"a": "1\n"})


async def test_resolving_a_conflict_runs_the_lanes_check(repo, model):
    repo.commit({"f": "base\n"})
    model.set(
        parent=[fanout("a", lane("b", check="grep -q b f"))], a=[write("f", "a\n")], b=[write("f", "b\n")]
    )
    pi = Pi(repo.root, merge={"f": "manual"})
    await pi.fanout("Go.")
    with pytest.raises(PiError, match="fails its check"):
        await pi.resolve("b", "ours")
    assert ((await pi.resolve("b", "theirs")).status, repo.read("f")) == ("done", "b\n")


async def test_undo_takes_the_newest_apply_and_a_second_apply_repeats_nothing(repo, model):
    repo.commit({"a": "1\n2\n3\n4\n5\n6\n"})
    model.set(
        parent=[
            lambda asked: write("a", "1\nadded\n2\n3\n4\n5\n6\n") if "One" in asked.last else write("b", "")
        ]
    )
    pi = Pi(repo.root)
    older = await pi.run("One.")
    await pi.run("Two.")
    repo.write({"a": "1\n2\n3\n4\n5\n6\nadded\n"})
    await pi.apply(older.session)
    await Pi(repo.root, check="true").replay(older.session)
    await pi.undo()
    assert repo.files() == {"a": "1\n2\n3\n4\n5\n6\nadded\n"}


async def test_private_files_and_directories_stay_private(repo):
    repo.commit({"db.conf": "x\n", "keys/k": "k\n", "notes": "n\n", "p": "p\n", "q": "q\n"})
    private = {"db.conf": 0o600, "keys": 0o700, "notes": 0o640, "p": 0o600}
    for path, mode in private.items():
        (repo.root / path).chmod(mode)
    await Pi(repo.root).fanout_each(
        ["db.conf"], run="cp db.conf copy; mv db.conf new.conf; mv keys vault; gzip notes; mv p q"
    )
    modes = {"copy": 0o600, "new.conf": 0o600, "vault": 0o700, "notes.gz": 0o640, "q": 0o600}
    assert {path: (repo.root / path).stat().st_mode & 0o777 for path in modes} == modes
    await Pi(repo.root).undo()
    assert {path: (repo.root / path).stat().st_mode & 0o777 for path in private} == private


async def test_two_jobs_in_one_process_both_finish(repo, model):
    repo.commit({"a": ""})
    model.set(parent=[lambda asked: write(asked.last[-1], "")])
    with trio.fail_after(60):
        async with trio.open_nursery() as nursery:
            for name in "123456":
                nursery.start_soon(Pi(repo.root).run, f"Write {name}")
    assert sorted(repo.files()) == [*"123456", "a"]


async def test_a_change_that_cannot_be_delivered_is_named_and_the_job_is_incomplete(repo):
    repo.commit({"conf/a.txt": "old\n"})
    repo.write({"conf/.env": "A=1\n"})
    pi = Pi(repo.root)
    result = await pi.fanout_each(["conf/*.txt"], run="mv conf settings")
    assert (result.status, result.applied, list(result.dropped)) == ("incomplete", False, ["conf/.env"])
    assert (await pi.apply()).status == "incomplete"
    assert repo.files() == {"settings/a.txt": "old\n", "conf/.env": "A=1\n"}


async def test_the_parents_git_cannot_wipe_the_work_of_its_lanes(repo, model):
    repo.commit({"f": "base\n"})
    model.set(parent=[fanout("a"), bash("echo slip >> f; git checkout -- f")], a=[write("f", "lane\n")])
    await Pi(repo.root).fanout("Go.")
    assert repo.read("f") == "lane\n"


@pytest.fixture
async def half_applied(repo, model, monkeypatch):
    """A job was killed after it had written `a`, and before it had written `b`."""

    def kill_at_b(draft, place):
        if place.name == "b":
            raise Killed
        exchange(draft, place)

    repo.commit({"a": "1\n2\n3\n4\n", "b": "old", ".gitignore": ".*\n"})
    model.set(parent=[[write("a", "1\nadded\n2\n3\n4\n"), write("b", "new")]])
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("orchestrator.delivery.transaction.exchange", kill_at_b)
        await Pi(repo.root).run("Go.")
    return Pi(repo.root)


class Killed(BaseException):
    pass


async def test_a_cut_off_apply_blocks_new_jobs_and_is_finished_without_repeating_a_line(repo, half_applied):
    with pytest.raises(UserError, match="half changed"):
        await half_applied.run("Another.")
    repo.write({"a": "1\n2\n3\n4\nadded\n"})
    assert (await half_applied.apply()).status == "done"
    assert repo.files() == {"a": "1\n2\n3\n4\nadded\n", "b": "new", ".gitignore": ".*\n"}


async def test_a_cut_off_apply_that_was_undone_is_not_brought_back_by_a_replay(repo, half_applied):
    await half_applied.undo()
    assert (await half_applied.replay()).status == "incomplete"
    assert repo.files() == {"a": "1\n2\n3\n4\n", "b": "old", ".gitignore": ".*\n"}


async def test_files_in_the_check_follows_a_rename_by_the_user(repo):
    repo.commit({"a.txt": "old\n" + "line\n" * 9})
    pi = Pi(repo.root, check="! grep old {files}", apply=False)
    await pi.fanout_each(**SWEEP)
    repo.write({"a.txt": None, "b.txt": repo.read("a.txt") + "old\n"})
    with pytest.raises(ApplyRefused, match="the result fails"):
        await pi.apply()


async def test_a_new_check_runs_on_an_applied_job_and_a_reverted_one_can_be_undone_once_restored(repo, model):
    repo.commit({"a": "0", "b": "0"})
    model.set(parent=[write("a", "1"), "Done.", write("b", "1")])
    await Pi(repo.root).run("One.")
    await Pi(repo.root).run("Two.", keep_history=True)
    assert (await Pi(repo.root, check="false").replay()).status == "incomplete"
    repo.git("restore", "b")
    await Pi(repo.root).apply(force=True)
    await Pi(repo.root).undo()
    await Pi(repo.root).undo()
    assert repo.files() == {"a": "0", "b": "0"}


async def test_a_fork_delivers_what_its_origin_applied_and_then_undid(repo, model):
    turns = iter([400, write("b", "1")])
    model.set(parent=[fanout("a", "b")], a=[write("a", "1")], b=[lambda _: next(turns)])
    pi = Pi(repo.root)
    await pi.fanout("Go.")
    await pi.apply()
    retried = await pi.replay()
    await pi.undo()
    assert ((await pi.fork(retried.lanes[1].op)).status, repo.files()) == ("done", {"a": "1", "b": "1"})


async def test_a_pass_does_not_outlive_a_change_to_an_ignored_file(repo):
    repo.commit({"a.txt": "old\n", ".gitignore": "local\n"})
    repo.write({"local/cfg": "ok"})
    pi = Pi(repo.root, check="grep -q ok local/cfg", apply=False)
    await pi.fanout_each(**SWEEP)
    repo.write({"local/cfg": "bad"})
    with pytest.raises(ApplyRefused, match="the result fails"):
        await pi.apply()
    assert repo.read("a.txt") == "old\n"


async def test_a_file_that_is_converted_into_a_secret_one_arrives_and_is_private(repo):
    repo.commit({"settings.ini": "k=v\n", ".gitignore": ".env\n"})
    result = await Pi(repo.root).fanout_each(["*.ini"], run="tr a-z A-Z < {files} > .env && rm {files}")
    assert (result.status, repo.read(".env")) == ("done", "K=V\n")
    assert (repo.root / ".env").stat().st_mode & 0o777 == 0o600


async def test_a_sweep_may_move_a_check_file_that_it_was_given(repo):
    repo.commit({"tests/conftest.py": "#\n"})
    result = await Pi(repo.root, check="true").fanout_each(["tests/*"], run="git mv tests test")
    assert (result.status, repo.files()) == ("done", {"test/conftest.py": "#\n"})


@pytest.mark.parametrize(
    "check", ["make -C ci", "cd ci && make", "for s in ci/*.sh; do sh $s || exit 1; done"]
)
async def test_a_sweep_cannot_empty_a_script_that_the_check_finds_in_another_directory(repo, check):
    repo.commit({"a.txt": "", "ci/t.sh": "exit 1\n", "ci/Makefile": "all:\n\tsh t.sh\n"})
    result = await Pi(repo.root, check=check).fanout_each(["a.txt"], run=": > ci/t.sh")
    assert "defines the check" in result.lanes[0].detail
