import random
import time

import pytest
import trio

from orchestrator import Observer, Pi, UserError
from tests.repos import Repo
from tests.script import bash, cli, cli_json, edit, fanout, lane, statuses, write

TEXT = "".join(f"line {n}\n" for n in range(10))
FIRST, LAST = TEXT.replace("line 0", "first"), TEXT.replace("line 9", "last")
BOTH = FIRST.replace("line 9", "last")


async def merge(repo, model, base, a, b, **settings):
    """Two lanes, of which the second answers every conflict without settling it."""
    repo.commit(base)
    model.set(parent=[fanout("a", "b")], a=[a], b=[b])
    return await Pi(repo.root, **settings).fanout("Go.")


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (bash("mv d/f g"), edit("d/f", "line 9", "last"), {"g": LAST}),
        (bash("mv d/f g; perl -pi -e 's/line 0/first/' g"), edit("d/f", "line 9", "last"), {"g": BOTH}),
        (bash("mv d/f g"), bash("mv d/f g; perl -pi -e 's/line 9/last/' g"), {"g": LAST}),
        (bash("rm d/f"), bash("rm d/f"), {}),
        (write("new", "same"), write("new", "same"), {"d/f": TEXT, "new": "same"}),
        (bash("rm d/f"), write("d/new", "1"), {"d/new": "1"}),
    ],
)
async def test_what_git_would_merge_is_merged(repo, model, a, b, expected, swapped):
    result = await merge(repo, model, {"d/f": TEXT}, *((b, a) if swapped else (a, b)))
    assert (result.status, result.lanes[1].rung, repo.files()) == ("done", "git", expected)


async def test_a_mode_merges_with_an_edit(repo, model):
    await merge(repo, model, {"f": TEXT}, bash("chmod +x f"), edit("f", "line 9", "last"))
    assert (repo.read("f"), (repo.root / "f").stat().st_mode & 0o100) == (LAST, 0o100)


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        (edit("d/f", "line 1", "a"), edit("d/f", "line 1", "b"), "same lines"),
        (bash("rm d/f"), edit("d/f", "line 1", "b"), "one deleted it"),
        (bash("rm d/f"), bash("mv d/f g"), "one deleted it"),
        (bash("mv d/f g"), bash("mv d/f h"), "one renamed"),
        (bash("mv d e"), write("d/new", "1"), "moved its directory"),
        (write("new", "a"), write("new", "b"), "both added it"),
        (write("new", "a"), write("new/in", "b"), "has a directory"),
        (bash(r"printf 'a\0' > bin"), bash(r"printf 'b\0' > bin"), "binary"),
        (bash("ln -s a link"), bash("ln -s b link"), "symbolic link"),
    ],
)
async def test_a_conflict_that_nobody_settles_stands_until_the_user_takes_a_side(
    repo, model, a, b, reason, swapped
):
    base = {"d/f": TEXT, "bin": "\0"}
    result = await merge(repo, model, base, *((b, a) if swapped else (a, b)))
    assert (statuses(result), repo.files()) == ({"a": "merged", "b": "conflicted"}, base)
    assert reason in result.lanes[1].detail
    assert len(model.requests("b")) <= 4
    pi = Pi(repo.root)
    wanted = pi.project.read().find_lane("b").work.changes()
    assert (await pi.resolve("b", "theirs")).applied
    assert "<<<<<<<" not in "".join(repo.files().values())
    if "moved" not in reason:
        now = repo.snapshot()[2]
        assert [now.get(change.path) for change in wanted] == [change.after for change in wanted]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("ours", "a\n"),
        ("theirs", "b\n"),
        ("union", "a\nb\n"),
        ({"run": "cat *.in > lock"}, "1\n2\n"),
        ("manual", "0\n"),
    ],
)
async def test_the_users_rule_comes_before_any_model(repo, model, rule, expected):
    a, b = [write("lock", "a\n"), write("a.in", "1\n")], [write("lock", "b\n"), write("b.in", "2\n")]
    result = await merge(repo, model, {"lock": "0\n"}, a, b, merge={"lo*": rule})
    assert (repo.read("lock"), result.lanes[1].rung) == (
        expected,
        "conflicted" if rule == "manual" else "rule",
    )
    assert len(model.requests("b")) == 2
    assert (await Pi(repo.root).verify()).difference is None


@pytest.mark.parametrize(
    ("base", "a", "b", "expected"),
    [
        ("x = 1\r\ny = 1\r\n", ("x = 1", "x = 2"), ("y = 1", "y = 3"), "x = 2\r\ny = 3\r\n"),
        ("x\ny\nz\n", ("x", "X"), ("y\n", ""), "X\nz\n"),
        ("# Log\n", ("# Log\n", "# Log\n- a\n"), ("# Log\n", "# Log\n- b\n"), "# Log\n- b\n- a\n"),
        ("v = 1.2.3\n", ("1.2", "1.3"), (".3", ".4"), None),
        ("x = 1\n", ("x = 1", "x = 10"), ("x = 1", "x = 2"), None),
        ("[s]\n", ("[s]\n", "[s]\nkey = 1\n"), ("[s]\n", "[s]\nkey = 2\n"), None),
    ],
)
async def test_edits_are_replayed_only_beyond_doubt(repo, model, base, a, b, expected):
    result = await merge(repo, model, {"f": base}, edit("f", *a), edit("f", *b))
    assert (result.lanes[1].rung, repo.read("f")) == (
        ("replay", expected) if expected else ("conflicted", base)
    )


async def test_a_codemod_that_conflicts_is_run_again(repo, model):
    repo.commit({"f": "old 1\n"})
    model.set(parent=[fanout("a", lane("b", run="perl -pi -e s/old/new/ f"))], a=[edit("f", "1", "2")])
    result = await Pi(repo.root).fanout("Go.")
    assert (result.lanes[1].rung, repo.read("f")) == ("replay", "new 2\n")


async def test_forty_lanes_add_to_one_file_without_a_model_in_any_finishing_order(tmp_path, model):
    names, merged = [f"m{n:02}" for n in range(40)], set()
    base = 'import os\n\nREGISTRY = {\n    "os": os,\n}\n'
    for seed in range(2):
        repo, chance = Repo(tmp_path / str(seed), {"registry.py": base}), random.Random(seed)
        model.asked.clear()
        model.set(parent=[fanout(*names)])
        for name in names:
            change = edit(
                "registry.py", "import os\n", f"import os\nimport {name}\n", "}", f'    "{name}": {name},\n}}'
            )
            wait = chance.random() / 10
            model.set(**{name: [change, lambda _, wait=wait: time.sleep(wait) or "Done."]})
        assert (await Pi(repo.root, jobs=40).fanout("Go.")).applied
        assert len(model.asked) == 82
        merged.add(repo.read("registry.py"))
    [text] = merged
    assert [
        name for name in names if text.count(f"import {name}\n") != 1 or text.count(f'"{name}": {name},') != 1
    ] == []


async def test_eight_lanes_that_edit_one_line_each_resolve_in_turn(repo, model):
    def resolve(asked):
        ours = asked.last.split("<<<<<<< ours\n")[1].split("\n")[0]
        return write("f", f"{ours} {asked.lane}\n")

    repo.commit({"f": "list:\n"})
    model.set(
        parent=[fanout(*"abcdefgh")],
        **{name: [edit("f", "list:", f"list: {name}"), "Done.", resolve] for name in "abcdefgh"},
    )
    result = await Pi(repo.root).fanout("Go.")
    assert (repo.read("f"), [each.rung for each in result.lanes]) == (
        "list: a b c d e f g h\n",
        ["git"] + ["lane"] * 7,
    )
    assert "The task of a." in model.requests("b")[2].last


async def test_markers_never_land_even_in_another_file(repo, model):
    repo.commit({"f": "0\n"})
    model.set(
        parent=[fanout("a", "b")],
        a=[write("f", "a\n")],
        b=[write("f", "b\n"), "Done.", bash("mv f g; echo ab > f")],
    )
    pi = Pi(repo.root)
    assert statuses(await pi.fanout("Go."))["b"] == "conflicted"
    await pi.apply()
    assert repo.files() == {"f": "a\n"}


async def test_a_lane_that_fails_while_resolving_keeps_its_own_side(repo, model):
    repo.commit({"f": "0\n"})
    model.set(parent=[fanout("a", "b")], a=[write("f", "a\n")], b=[write("f", "b\n"), "Done.", 400])
    assert statuses(await Pi(repo.root).fanout("Go."))["b"] == "conflicted"
    assert cli(repo.root, "lanes", "diff", "b").stdout.endswith("-0\n+b\n")


@pytest.mark.parametrize("order", [("rename", "call"), ("call", "rename")])
async def test_a_new_use_of_a_removed_name_goes_back_to_the_later_lane(repo, model, order):
    repo.commit({"users.py": "def fetch_user():\n    return 1\n"})
    mend = write("api.py", "from users import load_user\n\nload_user()\n")
    model.set(
        parent=[fanout(*order)],
        rename=[edit("users.py", "fetch_user", "load_user"), "Done.", mend],
        call=[write("api.py", "from users import fetch_user\n\nfetch_user()\n"), "Done.", mend],
    )
    result = await Pi(repo.root).fanout("Go.")
    assert (result.applied, result.lanes[1].rung, "fetch_user" in repo.read("api.py")) == (
        True,
        "lane",
        False,
    )
    assert "fetch_user" in model.requests(order[1])[2].last


async def test_the_parent_settles_a_conflict_by_changing_its_file(repo, model):
    repo.commit({"f": "0\n"})
    model.set(
        parent=[fanout("a", "b"), write("f", "ab\n")],
        a=[write("f", "a\n")],
        b=[[write("f", "b\n"), write("rest", "")]],
    )
    result = await Pi(repo.root).fanout("Go.")
    assert (result.lanes[1].rung, repo.files()) == ("parent", {"f": "ab\n", "rest": ""})


@pytest.mark.parametrize(("parents", "settled"), [(("line 5", "five"), False), (("a\n", "ab\n"), True)])
async def test_only_rewriting_the_conflicting_lines_settles_them(repo, model, parents, settled):
    repo.commit({"f": TEXT})
    model.set(
        parent=[fanout("a", "b"), edit("f", *parents)],
        a=[edit("f", "line 0", "a")],
        b=[edit("f", "line 0", "b", "line 9", "last")],
    )
    await Pi(repo.root).fanout("Go.")
    assert repo.read("f") == (LAST.replace("line 0", "ab") if settled else TEXT)


@pytest.mark.parametrize(
    ("path", "around", "line"),
    [
        ("a.py", "{}", "def {}():\n    return {}\n"),
        ("a.py", "class A:\n{}", "    def {}(self): return {}\n"),
        ("a.ts", "{}", "export function {}() {{ return {}; }}\n"),
        ("a.go", "package a\n{}", "func {}() int {{ return {} }}\n"),
        ("a.json", '{{\n{}"end": 0\n}}\n', '"{}": {},\n'),
        ("a.yaml", "{}", "{}: {}\n"),
    ],
)
@pytest.mark.parametrize(("second", "status"), [("added", "conflicted"), ("other", "merged")])
async def test_one_name_added_twice_far_apart_is_not_a_clean_merge(
    repo, model, path, around, line, second, status
):
    body = "".join(line.format(f"old{n}", 0) for n in range(6))
    sides = (
        write(path, around.format(text))
        for text in (line.format("added", 1) + body, body + line.format(second, 2))
    )
    assert statuses(await merge(repo, model, {path: around.format(body)}, *sides))["b"] == status


async def test_the_user_must_mend_or_overrule_a_stale_name(repo, model):
    use = write("w.py", "from u import fetch\n")
    await merge(repo, model, {"u.py": "def fetch():\n    pass\n"}, edit("u.py", "fetch", "load"), use)
    pi = Pi(repo.root)
    for how in ("ours", lambda path, text: text):
        with pytest.raises(UserError, match="fetch"):
            await pi.resolve("b", how)
    await pi.resolve("b", lambda path, text: text.replace(b"fetch", b"load"))
    assert repo.read("w.py") == "from u import load\n"


async def test_a_lane_catches_up_with_a_predecessor_that_had_to_resolve(repo, model):
    repo.commit({"f": "0\n"})
    model.set(
        parent=[fanout("a", "b", lane("copy", after=["b"], run="cp f copy"), lane("told", after=["b"]))],
        a=[write("f", "a\n")],
        b=[write("f", "b\n"), "Done.", write("f", "ab\n")],
    )
    await Pi(repo.root).fanout("Go.")
    assert repo.files() == {"f": "ab\n", "copy": "ab\n"}
    assert "lane b changed it again" in model.requests("told")[-1].last


async def test_settling_a_lane_frees_one_that_built_on_it(repo, model):
    repo.commit({"f": "0\n", "log": "0\n"})
    model.set(
        parent=[fanout("a", lane("b", files=["log"]), lane("c", files=["log"]))],
        a=[write("f", "a\n")],
        b=[[write("f", "b\n"), bash("echo b >> log")]],
        c=[bash("echo c >> log")],
    )
    await Pi(repo.root).fanout("Go.")
    await Pi(repo.root).resolve("b", "theirs")
    assert repo.files() == {"f": "b\n", "log": "0\nb\nc\n"}


async def test_a_nested_lanes_conflict_can_be_settled(repo, model):
    repo.commit({"f": "0\n"})
    model.set(parent=[fanout("mid")], mid=[fanout("a", "b")], a=[write("f", "a\n")], b=[write("f", "b\n")])
    await Pi(repo.root, depth_max=2).fanout("Go.")
    await Pi(repo.root).resolve("b", "theirs")
    assert repo.files() == {"f": "b\n"}


async def test_the_planner_cannot_take_back_a_check_that_its_lanes_broke(repo, model):
    model.set(parent=[fanout("a", check="test ! -f a"), fanout("b", check="true")], a=[write("a", "")])
    assert (await Pi(repo.root).fanout("Go.")).check == {"command": "test ! -f a", "passed": False}


async def test_a_check_that_hangs_on_the_base_does_not_hold_up_its_fix(repo, model):
    model.set(parent=[write("fixed", "")])
    assert (await Pi(repo.root, check="test -f fixed || sleep 600", command_jobs=2).run("Go.")).applied


async def test_continuing_does_not_get_round_a_failed_check_or_an_open_lane(repo, model):
    model.set(parent=[fanout("a", "bad"), "Done.", write("other", "")], a=[write("a", "")], bad=[400])
    await Pi(repo.root, check="test -f bad").fanout("Go.")
    result = await Pi(repo.root).run("More.", keep_history=True)
    assert (result.status, statuses(result), repo.files()) == ("incomplete", {"bad": "failed"}, {})
    model.set(bad=[write("bad", "")])
    assert (await Pi(repo.root).replay()).check == {"command": "test -f bad", "passed": True}
    assert repo.files().keys() == {"a", "bad", "other"}


async def test_the_parent_settles_a_conflict_by_continuing_the_lane(repo, model):
    repo.commit({"f": "0\n"})
    model.set(
        parent=[fanout("a", "b"), fanout(lane("b", task="Keep both."))],
        a=[write("f", "a\n")],
        b=[write("f", "b\n"), "Done.", "No.", "No.", write("f", "ab\n")],
    )
    assert (await Pi(repo.root).fanout("Go.")).applied
    assert "<<<<<<< ours\na\n" in model.requests("b")[4].last
    assert repo.files() == {"f": "ab\n"}


def test_the_user_edits_a_conflict_and_the_session_goes_on(repo, model):
    repo.commit({"f": "0\n"})
    model.set(
        parent=[fanout("a", "b", lane("c", after=["b"], run="cp f c"))],
        a=[write("f", "a\n")],
        b=[write("f", "b\n")],
    )
    assert (
        "resolve b --edit"
        in cli(repo.root, "plan", "--fanout", "Go.", "--check", "test -f c", status=1).stdout
    )
    assert (
        "still has conflict markers"
        in cli(repo.root, "resolve", "b", "--edit", EDITOR="true", status=2).stderr
    )
    said = cli(repo.root, "resolve", "b", "--edit", EDITOR="perl -ni -e 'print if /^[ab]$/'").stdout
    assert "f  by user  b" in said and "The check passed" in said
    assert repo.files() == {"f": "a\nb\n", "c": "a\nb\n"}
    assert [each["status"] for each in cli_json(repo.root, "lanes", "list")] == ["merged"] * 3


async def test_a_lane_after_two_that_conflict_starts_from_their_resolution(repo, model):
    repo.commit({"f": "0\n"})
    model.set(
        parent=[fanout("a", "b", lane("c", after=["a", "b"], run="cp f c"))],
        a=[write("f", "a\n")],
        b=[write("f", "b\n"), "Done.", write("f", "ab\n")],
    )
    await Pi(repo.root, jobs=1).fanout("Go.")
    assert repo.files() == {"f": "ab\n", "c": "ab\n"}


async def test_an_apply_follows_a_file_that_the_user_renamed(repo, model):
    repo.commit({"f": TEXT})
    model.set(parent=[lambda _: repo.git("mv", "f", "g") or edit("f", "line 9", "last")])
    await Pi(repo.root).run("Go.")
    assert repo.files() == {"g": LAST}
    await Pi(repo.root).undo()
    assert repo.files() == {"g": TEXT}


async def test_two_jobs_in_one_repository_both_apply(repo):
    repo.commit({"f": TEXT})
    async with trio.open_nursery() as nursery:
        for change in ("s/line 0/first/", "s/line 9/last/"):
            nursery.start_soon(
                lambda run: Pi(repo.root).fanout_each(["f"], run=run), f"sleep 0.3; perl -pi -e '{change}' f"
            )
    assert repo.files() == {"f": BOTH}


class Watching(Observer):
    def __init__(self):
        self.notices, self.checks, self.output = [], [], b""

    def on_notice(self, text):
        self.notices.append(text)

    def on_check_output(self, output):
        self.output += output

    def on_op(self, record, op):
        self.checks += [op.tree] if op.kind == "checked" else []


async def test_a_failed_check_goes_to_the_parent_with_the_lanes_that_it_points_at(repo, model):
    repo.commit({"a.txt": "good", "b.txt": "good"})
    model.set(
        parent=[fanout("a", "b"), write("b.txt", "mended")],
        a=[write("a.txt", "fine")],
        b=[write("b.txt", "bad")],
    )
    seen = Watching()
    result = await Pi(repo.root, observer=seen, check="! grep -l bad *.txt").fanout("Go.")
    assert "These lanes changed the files that it names: b (b.txt)." in model.results()[0]
    assert (result.applied, len(seen.checks), len(set(seen.checks)), seen.output) == (True, 3, 3, b"b.txt\n")


def test_without_a_planning_parent_a_repair_lane_mends_it_and_is_named(repo, model):
    repo.commit({"a.txt": "good", "gone": ""})
    model.set(repair=[write("a.txt", "mended")])
    sweep = (
        "plan",
        "--fanout",
        "--each",
        "a.txt",
        "--run",
        "echo bad > {files}; rm gone",
        "--check",
        "! grep -l bad *.txt",
    )
    said = cli(repo.root, *sweep).stdout
    assert "Changed to make a check pass:\n  a.txt  by repair" in said and "(1 deleted)" in said
    assert "Changed outside the lane's own files: gone (each-1)." in said
    assert repo.files() == {"a.txt": "mended"}


async def test_repairs_are_bounded(repo, model):
    repo.commit({"a": ""})
    model.set(repair=[turn for n in range(9) for turn in (write("a", str(n)), "Done.")])
    result = await Pi(repo.root, check="test ! -s a").fanout_each(["a"], run="echo x > a")
    assert (result.status, len(model.asked)) == ("incomplete", 4)


async def test_an_old_failure_is_shown_at_once_and_blamed_on_no_lane(repo, model):
    seen = Watching()

    def plan_once_told(_):
        while not seen.notices:
            time.sleep(0.01)
        return fanout("a")

    model.set(parent=[plan_once_told], a=[write("a.txt", "")])
    await Pi(repo.root, observer=seen, check="echo a.txt is broken; false").fanout("Go.")
    assert "already fails on the base" in seen.notices[0]
    assert "already failed" in model.results()[0] and "These lanes" not in model.results()[0]


async def test_a_check_on_an_unchanged_tree_runs_once(repo, model):
    seen = Watching()
    assert (await Pi(repo.root, observer=seen, check="true").run("Go.")).check["passed"]
    assert len(seen.checks) == 1
