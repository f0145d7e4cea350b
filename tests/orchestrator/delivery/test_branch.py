import pytest

from orchestrator import ApplyRefused, Pi, UserError
from tests.script import bash, edit, fanout

TEXT = "".join(f"line {n}\n" for n in range(10))


async def test_a_branch_does_not_commit_a_copy_of_uncommitted_work(repo):
    repo.commit({"a": "1"})
    repo.write({"a": "mine"})
    await Pi(repo.root, apply=False).fanout_each(["a"], run="cp a b")
    with pytest.raises(ApplyRefused, match="uncommitted work"):
        await Pi(repo.root).branch("review")


async def test_a_branch_holds_one_commit_a_lane_and_none_of_the_users_work(repo, model):
    repo.commit({"a": TEXT, "gone": "", "w.bat": "1\r\n", ".gitattributes": "*.bat text eol=crlf"})
    repo.write({"a": TEXT.replace("line 0", "mine"), "untracked": ""})
    model.set(
        parent=[fanout("x", "y", "idle")],
        x=[edit("a", "line 9", "lane")],
        y=[[bash("rm gone"), edit("w.bat", "1", "2")]],
    )
    pi = Pi(repo.root, apply=False)
    await pi.fanout("Go.")
    files = repo.files()
    assert await pi.branch("review") == 2
    log = repo.git("log", "--reverse", "--format=%s", "--name-status", "main..review")
    assert log.split("\n") == [
        "x: The task of x.",
        "",
        "M\ta",
        "y: The task of y.",
        "",
        "D\tgone",
        "M\tw.bat",
        "",
    ]
    assert (repo.git("show", "review:a"), repo.git("show", "review:w.bat")) == (
        TEXT.replace("line 9", "lane"),
        "2\n",
    )
    assert repo.files() == files
    with pytest.raises(UserError, match="already exists"):
        await pi.branch("review")


@pytest.mark.parametrize("path", ["edited", "untracked"])
async def test_a_branch_that_needs_uncommitted_work_is_refused(repo, model, path):
    repo.commit({"edited": "base"})
    repo.write({path: "mine"})
    model.set(parent=[edit(path, "mine", "lane")])
    pi = Pi(repo.root, apply=False)
    await pi.run("Go.")
    with pytest.raises(ApplyRefused, match=f"uncommitted work.* in {path}"):
        await pi.branch("review")
    assert repo.git("branch", "--list", "review") == ""
