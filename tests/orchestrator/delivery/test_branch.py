import codecs
import json
import os
import subprocess
from contextlib import contextmanager
from random import Random

import pytest

from lanes.files import PLACEHOLDER
from orchestrator import ApplyRefused, Pi, UserError
from orchestrator.delivery.branch import Branch
from orchestrator.session import Observer
from orchestrator.session.writer import open_session
from tests.orchestrator.delivery.test_apply import git_state
from tests.repos import Repo
from tests.script import bash, edit, fanout, write

ROT13 = "tr a-z n-za-m"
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
    assert (await pi.branch("review")).commits == 2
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


async def run_lanes(repo, *commands):
    """Run each command in a lane that follows the one before, and apply nothing."""
    lines = ["# Plan"]
    for n, run in enumerate(commands):
        lines += f"## l{n}", f"- run: {json.dumps(run)}", f"- after: l{n - 1}" * (n > 0)
    (plan := repo.root.parent / "plan.md").write_text("\n".join(lines))
    result = await Pi(repo.root, apply=False).fanout_from(plan)
    assert [lane.status for lane in result.lanes if lane.status not in ("merged", "unchanged")] == []


@contextmanager
def new_branch(repo, name="review"):
    with open_session(Pi(repo.root).project.read(), Observer()) as session:
        yield Branch(session, name), session


def scramble(repo, clean=ROT13):
    repo.git("config", "filter.scramble.clean", clean)
    repo.git("config", "filter.scramble.smudge", ROT13)


def contents_of(tree, session):
    return {path: os.fsdecode(session.contents.read(entry.oid)) for path, entry in tree.listing().items()}


async def test_a_filtered_file_is_never_stored_as_plain_text_and_a_broken_filter_refuses(repo):
    repo.write({"tools/clean.sh": ROT13})
    scramble(repo, "sh tools/clean.sh")
    repo.commit({".gitattributes": "vault/** filter=scramble\n", "vault/db": "plain text\n" + TEXT})
    await run_lanes(
        repo,
        "echo one >> vault/db",
        "mv vault tmp; cp tmp/db backup",
        "mv tmp conf; rm backup",
        "echo 'conf/** filter=scramble' > .gitattributes",
    )
    objects = repo.git("count-objects", "-v")
    for broken in ("false", "no-such-filter"):
        scramble(repo, broken)
        with pytest.raises(ApplyRefused, match="No branch was made, because git cannot add"):
            await Pi(repo.root).branch("review")
    assert (repo.git("count-objects", "-v"), repo.git("branch", "--list", "review")) == (objects, "")
    scramble(repo, "sh tools/clean.sh")
    assert (await Pi(repo.root).branch("review")).commits == 4
    assert "plain text" not in repo.git("cat-file", "--batch-all-objects", "--batch")
    assert repo.git("show", "review:conf/db") == codecs.encode(f"plain text\n{TEXT}one\n", "rot13")


async def test_a_rule_that_is_not_committed_still_keeps_a_file_from_the_branch(repo, model):
    scramble(repo)
    repo.commit({"a": ""})
    repo.write({".gitattributes": "new filter=scramble\n", ".gitignore": "mine\n"})
    model.set(parent=[[write("new", "plain"), write("mine", ""), write("a", "1")]])
    await Pi(repo.root, apply=False).run("Go.")
    with new_branch(repo) as (branch, _):
        with pytest.raises(ApplyRefused, match=r"uncommitted work.* in \.gitattributes"):
            await branch.deliver()
        repo.git("add", ".gitattributes")
        repo.git("commit", "-m", "rule")
        await branch.deliver()
    assert (repo.git("show", "review:new"), branch.left_out) == ("cynva", ["mine"])


async def test_tracked_files_stay_tracked_and_private_ones_stay_out_when_they_move(repo, tmp_path):
    sub = Repo(tmp_path / "sub", {"s.py": "sub\n", "empty": ""})
    repo.commit({"pkg/a": "a\n", "pkg/dist/kept.js": "kept\n"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(sub.root), "pkg/sub")
    repo.commit({".gitignore": "dist/\n/pkg/local.py\n/notes\n", "pkg/local.py": "1\n", "notes": "2\n"})
    await run_lanes(repo, "mv pkg lib; mv notes public; echo more | tee -a lib/local.py lib/dist/kept.js")
    with new_branch(repo) as (branch, session):
        await branch.deliver()
    files = repo.git("ls-tree", "-r", "--name-only", "review").split()
    assert files == [".gitignore", ".gitmodules", "lib/a", "lib/dist/kept.js", "pkg/sub"]
    assert (branch.left_out, sorted(path for path, _ in session.state.job.dropped)) == (
        ["public"],
        ["pkg/local.py", "pkg/sub"],
    )


async def test_the_tree_to_check_is_a_checkout_of_the_branch(repo, model):
    (repo.root / ".git/info/exclude").write_text("*.log\n")
    scramble(repo, f"echo >> .git/cleaned; {ROT13}")
    repo.git("config", "core.splitIndex", "true")
    rules = "*.bat eol=crlf\n*.enc filter=scramble\n"
    repo.commit({".gitattributes": rules, "a.enc": TEXT, "b.bat": "1\r\n", "c": "1", ".env": "A=1"})
    model.set(parent=[[edit("a.enc", "line 9", "lane"), write("x.log", "log")]])
    await Pi(repo.root, apply=False).run("Go.")
    with new_branch(repo) as (branch, session):
        assert (await branch.deliver(lambda _: False)).id == session.state.parent.tree.id
        repo.commit({"a.enc": TEXT.replace("line 0", "mine"), "new.bat": "2\n"})
        repo.write({"c": "uncommitted", "untracked": ""})
        before = git_state(repo), sorted(os.listdir(repo.root / ".git"))
        tree = await branch.deliver(lambda _: False)
        assert (git_state(repo), sorted(os.listdir(repo.root / ".git"))) == before
        assert contents_of(tree, session) == {
            ".gitattributes": rules,
            "a.enc": TEXT.replace("line 0", "mine").replace("line 9", "lane"),
            "b.bat": "1\r\n",
            "new.bat": "2\r\n",
            "c": "1",
            "x.log": "log",
        }
        cleaned = repo.read(".git/cleaned")
        with pytest.raises(UserError, match="already exists"):
            await branch.deliver(lambda _: not repo.git("branch", "review"))
        assert repo.git("rev-parse", "review") == repo.git("rev-parse", "HEAD")
        repo.git("branch", "-d", "review")
        assert await branch.deliver(lambda asked: asked.id == tree.id) is None
    assert (branch.commits, branch.left_out, repo.read(".git/cleaned")) == (1, ["x.log"], cleaned)
    assert repo.git("for-each-ref", "refs/pi/unwritten") == ""


async def test_a_message_holds_no_secret(repo, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", known := "Zq7x7Lm39RtVb3Kp8wZq7x7Lm39RtVb3Kp8w")
    await run_lanes(
        repo, f": {'x' * 50} {known}\nDB_PASSWORD='a b' N=1 touch a # --api-key=k ftp://u:pw@host"
    )
    await Pi(repo.root).branch("review")
    subject, _, *body = repo.git("log", "--format=%B", "review").replace(PLACEHOLDER, "*").split("\n")
    assert subject == f"l0: : {'x' * 50} {PLACEHOLDER[:12]}..."
    assert body[:2] == [f": {'x' * 50} *", "DB_PASSWORD=* N=1 touch a # --api-key=* ftp://u:*@host"]


@pytest.mark.parametrize(
    "words",
    [
        "--token *",
        "--db-password  * x",
        '-H "Authorization: *"',
        "-H 'X-Api-Key: *'",
        "-u bob:*",
        "--user=bob:*",
    ],
)
async def test_a_message_holds_no_secret_that_is_passed_as_an_option_or_a_header(repo, words):
    await run_lanes(
        repo, f": {words.replace('*', 'Bearer hunter2' if '-H' in words else 'hunter2')}; touch a"
    )
    await Pi(repo.root).branch("review")
    message = repo.git("log", "--format=%B", "review").replace(PLACEHOLDER, "*")
    assert "hunter2" not in message and f": {words}" in message


RULES = ["filter=scramble", "text", "text=auto", "eol=crlf", "-text", "ident", "working-tree-encoding=latin1"]
PATTERNS = ["*", "*.a", "*.b", "d/**", "e/**"]
BODIES = ["one\\n", "one\\r\\n", "one\\r\\ntwo\\n", "$Id$\\n", "\\351\\n", "\\0\\r\\n"]


def random_command(random, names):
    """Return a command that is valid on any tree. Files are never emptied, and new ones get new names."""
    new = f"{random.choice('def')}/{len(names)} é.{random.choice('ab')}"
    old = random.choice(names or [new])
    names.append(new)
    directory = random.choice(["", "d/", "e/"])
    rule = f"{random.choice(PATTERNS)} {random.choice(RULES)}\\n.git* -filter\\n"
    writing = f"printf '{new[2:4]}{random.choice(BODIES)}' >> '{new}'"
    changes = [
        writing,
        writing,
        f"test ! -f '{old}' || printf '{random.choice(BODIES)}' >> '{old}'",
        f"test ! -f '{old}' || chmod +x '{old}'",
        f"test ! -f '{old}' || mv '{old}' '{new}'",
        f"rm -f '{old}'",
        f"printf -- '{rule}' {random.choice(['>', '>>'])} {directory}.gitattributes",
    ]
    return f"mkdir -p d e f; {random.choice(changes)}"


async def test_a_branch_is_what_git_commits_and_checks_out(tmp_path, long):
    for seed in range(200) if long else (0, 45):
        random, names = Random(seed), []
        repo = Repo(tmp_path / str(seed) / "repo")
        scramble(repo)
        repo.git("config", "core.autocrlf", random.choice(["false", "true", "input"]))
        repo.git("config", "core.fileMode", random.choice(["true", "true", "false"]))
        for _ in range(2):
            script = "; ".join(random_command(random, names) for _ in range(10))
            subprocess.run(["bash", "-ec", script], cwd=repo.root, check=True)
            repo.commit()
        check_out_afresh(repo)
        lanes = ["; ".join(random_command(random, names) for _ in range(4)) for _ in range(3)]
        await run_lanes(repo, *lanes, "echo 1 > last")
        with new_branch(repo) as (branch, session):
            tree = contents_of(await branch.deliver(lambda _: False), session)
            await branch.deliver()
            touched = {change.path for _, changes in session.state.job.contributions for change in changes}
        subprocess.run(["bash", "-ec", "; ".join([*lanes, "echo 1 > last"])], cwd=repo.root, check=True)
        # Only the touched files are added, since whether git reads any other again depends on the clock.
        paths = "\0".join(touched & {*repo.files(), *repo.git("ls-files", "-z").split("\0")}).encode()
        repo.git("add", "-A", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=paths)
        assert repo.git("diff", "--cached", "review") == "", f"seed {seed}"
        check_out_afresh(repo)
        assert tree == repo.files(), f"seed {seed}"


def check_out_afresh(repo):
    repo.write(dict.fromkeys(repo.files()))
    repo.git("checkout-index", "--all")
    repo.git("read-tree", repo.git("write-tree").strip())
