import pytest

from lanes.files.tree import Base, Tree
from oplog import Entry, LaneSpec, Plan
from orchestrator import Pi
from orchestrator.plan.locks import Locks
from tests.script import bash, edit, fanout, lane, read, statuses, write

TREE = Tree(
    Base(
        lambda: dict.fromkeys(["src/a.py", "src/deep/b.py", "app/[id].tsx", "app/i.tsx"], Entry("file", "0"))
    )
)


def locks(*claims):
    return Locks(
        Plan(lanes=[LaneSpec(name=str(n), task="x", files=(claim,)) for n, claim in enumerate(claims)]), TREE
    )


@pytest.mark.parametrize(
    ("first", "second", "overlap"),
    [
        ("src/**", "src/a.py", True),
        ("src", "**/b.py", True),
        ("src/*.py", "src/deep/**", False),
        ("src/*.py", "src/new.py", True),
        ("new.py", "new.py", True),
        ("new/**", "**/*.md", False),
        ("app/[id].tsx", "app/i.tsx", False),
    ],
)
def test_claims_overlap_on_existing_and_named_paths(first, second, overlap):
    assert locks(first, second).before("1") == ["0"] * overlap


def test_a_new_file_that_matches_several_claims_belongs_to_the_first():
    held = locks("new/**", "**/*.md")
    assert [held.owner_against(writer, "new/a.md") for writer in "01"] == [None, "0"]
    assert held.owner_against("0", "unclaimed") is None


def test_overlap_follows_after_so_that_it_cannot_deadlock():
    specs = [
        LaneSpec(name="a", task="x", files=("src",), after=("b",)),
        LaneSpec(name="b", task="x", files=("src",)),
    ]
    held = Locks(Plan(lanes=specs), TREE)
    assert (held.before("a"), held.before("b")) == (["b"], [])


async def test_a_locked_file_is_refused_to_tools_and_commands(repo, model):
    repo.commit({"src/a": "1"})
    model.set(
        parent=[fanout(lane("owner", files=["src/**"]), "other", lane("later", after=["owner"]))],
        other=[[edit("src/a", "1", "2"), write("src/new", ""), bash("touch mine; rm src/a")]],
        later=[write("src/later", "")],
    )
    await Pi(repo.root).fanout("Go.")
    assert ["is locked by lane owner" in said for said in model.results("other")] == [True] * 3
    assert repo.files() == {"src/a": "1", "src/later": ""}


async def test_lanes_that_claim_one_file_take_turns_and_do_not_share_failure(repo, model):
    repo.commit({"a": "0"})
    model.set(
        parent=[fanout(*(lane(name, files=["a"]) for name in ("first", "bad", "last")))],
        first=[edit("a", "0", "0 first")],
        bad=[write("a", "bad"), 400],
        last=[[read("a"), edit("a", "first", "first last")]],
    )
    pi = Pi(repo.root)
    assert statuses(await pi.fanout("Go.")) == {"first": "merged", "bad": "failed", "last": "merged"}
    await pi.apply()
    assert repo.read("a") == "0 first last"


async def test_protected_files_are_closed_to_every_agent(repo, model):
    repo.commit({"tests/a": "strict"})
    model.set(
        parent=[write("tests/a", ""), fanout("x")], x=[[write("tests/conftest.py", ""), bash("rm -r tests")]]
    )
    await Pi(repo.root, protect=["tests/**"]).fanout("Go.")
    assert ["protected" in said for said in model.results("x")] == [True] * 3
    assert repo.files() == {"tests/a": "strict"}
