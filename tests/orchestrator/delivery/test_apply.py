import pytest

from orchestrator import Pi
from tests.repos import Repo
from tests.script import bash, edit, fanout, read, write

TEXT = "".join(f"line {n}\n" for n in range(10))


def git_state(repo):
    own = [(repo.root / ".git" / name).read_bytes() for name in ("index", "config", "HEAD")]
    return own, repo.git("for-each-ref", "refs/heads", "refs/tags", "refs/stash")


async def test_a_dirty_checkout_keeps_its_index_stash_and_branches_and_runs_no_hook(repo, model):
    repo.commit({"a": TEXT, "b": ""})
    repo.write({"b": "stashed"})
    repo.git("stash")
    repo.write({"b": "staged"})
    repo.git("add", "b")
    repo.write({"a": TEXT.replace("line 4", "mine"), "untracked": "1"})
    for hook in ("reference-transaction", "post-index-change", "pre-commit"):
        repo.write({f".git/hooks/{hook}": "#!/bin/sh\ntouch hooked"})
        (repo.root / ".git/hooks" / hook).chmod(0o755)
    before = git_state(repo)
    model.set(parent=[fanout("x")], x=[[edit("a", "line 5", "lane"), edit("untracked", "1", "2")]])
    result = await Pi(repo.root).fanout("Go.")
    assert (result.applied, result.drifted, git_state(repo)) == (True, False, before)
    assert repo.files() == {
        "a": TEXT.replace("line 4", "mine").replace("line 5", "lane"),
        "b": "staged",
        "untracked": "2",
    }


async def test_what_the_user_does_meanwhile_is_unseen_and_then_merged(repo, model):
    repo.commit({"a": TEXT})

    def meanwhile(_):
        repo.commit({"a": TEXT.replace("line 0", "mine"), "new": ""})
        return [read("a"), read("new"), edit("a", "line 9", "lane")]

    model.set(parent=[meanwhile])
    result = await Pi(repo.root).run("Go.")
    assert model.results()[:2] == [TEXT, "There is no file new."]
    assert (result.applied, result.drifted) == (True, True)
    assert repo.read("a") == TEXT.replace("line 0", "mine").replace("line 9", "lane")


@pytest.mark.parametrize(
    "mine", [{"a": "mine"}, {"a": None}, {"d/new": "mine"}, {"d": "mine"}, {"d/new/x.log": ""}]
)
async def test_a_conflict_with_the_user_refuses_the_whole_apply(repo, model, mine):
    repo.commit({"a": "base", "b": "base", ".gitignore": "*.log"})
    model.set(parent=[lambda _: repo.write(mine) or [write(path, "lane") for path in ("a", "b", "d/new")]])
    pi = Pi(repo.root)
    result = await pi.run("Go.")
    assert (result.status, result.applied, repo.read("b")) == ("incomplete", False, "base")
    assert "Your files conflict" in result.detail
    repo.git("clean", "-fdxq")
    repo.git("restore", ".")
    assert ((await pi.apply()).status, repo.read("d/new")) == ("done", "lane")


async def test_nothing_is_written_through_a_link_that_the_user_made(repo, model, tmp_path):
    repo.commit({".gitignore": "d\n"})
    (outside := tmp_path / "outside").mkdir()
    model.set(parent=[write("d/file", ""), lambda _: (repo.root / "d").symlink_to(outside) or "Done."])
    assert not (await Pi(repo.root).run("Go.")).applied
    assert list(outside.iterdir()) == []


async def test_a_rebase_in_progress_is_left_alone(repo, model):
    repo.commit({"a": "1"})
    model.set(parent=[lambda _: (repo.root / ".git/rebase-merge").mkdir() or write("a", "2")])
    result = await Pi(repo.root).run("Go.")
    assert "rebase is in progress" in result.detail
    assert repo.read("a") == "1"


async def test_applying_twice_changes_nothing_more(repo, model):
    model.set(parent=[write("a", "1")])
    pi = Pi(repo.root, apply=False)
    assert ((await pi.run("Go.")).applied, repo.files()) == (False, {})
    assert (await pi.apply()).applied
    repo.write({"a": "mine"})
    await pi.apply()
    assert repo.files() == {"a": "mine"}


async def test_a_result_that_the_user_dropped_can_be_applied_again(repo, model):
    repo.commit({"a": "1"})
    model.set(parent=[write("a", "2")])
    await Pi(repo.root).run("Go.")
    repo.git("restore", ".")
    assert not (await Pi(repo.root).apply()).drifted
    assert repo.read("a") == "2"
    await Pi(repo.root).undo()
    assert repo.read("a") == "1"


async def test_a_subdirectory_and_a_linked_worktree_work(repo, model, tmp_path):
    repo.commit({"sub/a": "1"})
    repo.git("worktree", "add", "-q", str(tmp_path / "linked"))
    model.set(parent=[bash("echo -n 2 > sub/a")])
    await Pi(tmp_path / "linked/sub").run("Go.")
    assert (Repo(tmp_path / "linked").read("sub/a"), repo.read("sub/a")) == ("2", "1")
