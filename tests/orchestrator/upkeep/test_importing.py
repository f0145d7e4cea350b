"""These tests import sessions from the TypeScript Pi."""

import json
from pathlib import Path

import pytest

from lanes.files.redaction import PLACEHOLDER
from oplog import Usage, UserError
from orchestrator import Pi
from orchestrator.api.upkeep import import_session
from orchestrator.session.record import Project
from orchestrator.upkeep.importing.histories import NO_RESULT
from tests.script import cli, cli_json, fanout

RECORDED = Path(__file__).parents[4] / "shared" / "pi-sessions"
HEADER = {"type": "session", "version": 3}
TOKEN = "ghp_" + "Zq7" * 12


def message(role, content, **more):
    return {"type": "message", "message": {"role": role, "content": content, **more}}


def user(content):
    return message("user", content)


def reply(text, *calls, **more):
    usage = {"input": 10**9, "output": 10**6, "cost": {"total": 900}}
    content = [{"type": "text", "text": text}, *calls]
    return message("assistant", content, **{"provider": "proxy", "model": "m", "usage": usage} | more)


def call(id, name="read", **arguments):
    return {"type": "toolCall", "id": id, "name": name, "arguments": arguments}


def result(id, text):
    return message("toolResult", [{"type": "text", "text": text}], toolCallId=id)


def compaction(summary, kept):
    return {"type": "compaction", "summary": summary, "firstKeptEntryId": str(kept)}


def context_edit(target, content):
    return {"type": "context_edit", "targetId": str(target), "replacement": content and {"content": content}}


def under(parent, entry):
    return entry | {"parentId": parent and str(parent)}


def lines_of(*entries):
    """Entries are numbered from 1, and each follows the one before unless it is `under` another."""
    linked = (
        {"id": str(n), "parentId": str(n - 1) if n > 1 else None} | entry
        for n, entry in enumerate(entries, 1)
    )
    return [json.dumps(each) for each in (HEADER, *linked)]


def saved(repo, lines):
    path = repo.root.parent / "session.jsonl"
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


async def imported(repo, *entries):
    return await import_session(Project(repo.root), saved(repo, lines_of(*entries)))


def history(repo):
    """Return each message's last paragraph, since pi-lanes adds a first paragraph to a summary."""
    messages = Project(repo.root).read().state.parent.dialogue.history.messages()
    return [each.text.rpartition("\n\n")[2] for each in messages]


def log_text(repo):
    return "".join(log.read_text() for log in repo.root.glob(".git/pi/*/log.jsonl"))


HISTORIES = {
    "a branch": ([user("a"), reply("b"), user("left"), reply("too"), under(2, user("c"))], ["a", "b", "c"]),
    "back on an old branch": (
        [user("a"), reply("b"), under(1, reply("left")), under(2, user("c"))],
        ["a", "b", "c"],
    ),
    "back with nothing said": ([user("a"), reply("left"), under(1, {"type": "label"})], ["a"]),
    "a second root": ([user("left"), reply("too"), under(None, user("a"))], ["a"]),
    "a branch's summary": (
        [user("a"), reply("left"), under(1, {"type": "branch_summary", "summary": "s"})],
        ["a", "s"],
    ),
    "a branch between two results": (
        [
            user("a"),
            reply("b", call("x"), call("y")),
            result("x", "c"),
            result("y", "left"),
            under(3, user("d")),
        ],
        ["a", "b", "c", NO_RESULT, "d"],
    ),
    "results out of order, missing or unasked": (
        [user("a"), reply("b", call("x"), call("y"), call("z")), *(result(id, id) for id in "y?x")],
        ["a", "b", "x", "y", NO_RESULT],
    ),
    "a compaction": (
        [user("old"), reply("older"), user("a"), reply("b"), compaction("s", 3), user("c")],
        ["s", "a", "b", "c"],
    ),
    "a compaction after a prompt": (
        [user("old"), reply("a"), user("b"), compaction("s", 2)],
        ["s", "a", "b"],
    ),
    "a compaction that keeps nothing": ([user("old"), compaction("s", 2)], ["s"]),
    "a compaction that keeps one": (
        [user("old"), reply("a"), compaction("first", 2), user("b"), compaction("s", 2)],
        ["s", "a", "b"],
    ),
    "a branch from before a compaction": (
        [user("a"), reply("b"), compaction("left", 3), user("too"), under(2, user("c"))],
        ["a", "b", "c"],
    ),
    "failed replies": (
        [
            user("a"),
            reply("cut", call("x"), stopReason="aborted"),
            reply("no", stopReason="error"),
            reply("b"),
        ],
        ["a", "b"],
    ),
    "edits": (
        [
            user("raw"),
            reply("gone"),
            user("b"),
            context_edit(1, "first"),
            context_edit(1, "a"),
            context_edit(2, None),
        ],
        ["a", "b"],
    ),
    "an edit on another branch": ([user("a"), context_edit(1, None), under(1, reply("b"))], ["a", "b"]),
    "the user's commands and an extension's words": (
        [
            message("bashExecution", None, command="false", exitCode=1),
            message("bashExecution", None, command="private", excludeFromContext=True),
            {"type": "custom_message", "content": "a"},
        ],
        ["I ran `false`.\nIts status was 1.", "a"],
    ),
    "half a surrogate pair": ([user("a\ud83d"), reply("b\ud83d")], [r"a\ud83d", r"b\ud83d"]),
}


@pytest.mark.parametrize(("entries", "expected"), HISTORIES.values(), ids=HISTORIES)
async def test_the_history_is_that_of_the_last_entry_and_the_log_holds_the_rest(repo, entries, expected):
    await imported(repo, *entries)
    assert history(repo) == expected
    for word in ("left", "too", "old", "older", "raw", "gone"):
        assert log_text(repo).count(f'"{word}"') == json.dumps(entries).count(f'"{word}"')


async def test_jobs_go_on_from_an_import_with_their_whole_budget(repo, model):
    repo.commit({"f": "mine\n"})
    written = call("call|1", "write", path="f", content="theirs\n")
    done = await imported(
        repo, user("Write f."), reply("", written), result("call|1", "Wrote."), reply("Yes.")
    )
    pi = Pi(repo.root, budget_tokens=200_000)
    assert (pi.result().status, pi.result().usage, model.asked) == ("done", Usage(), [])
    assert (await pi.verify()).difference is None
    assert (await pi.run("More.", keep_history=True)).session == done.session
    sent = model.asked[0].body["messages"][1:]
    assert [each["content"] for each in sent[:4]] == ["Write f.", None, "Wrote.", "Yes."]
    assert sent[1]["tool_calls"][0]["id"] == sent[2]["tool_call_id"]
    model.set(parent=[None, None, None, fanout("a")])
    assert (await pi.fanout("Divide.", keep_history=True)).status == "done"
    assert model.requests("a")[0].body["messages"][1:5] == sent[:4]
    assert repo.read("f") == "mine\n"


async def test_a_branch_that_was_left_can_be_forked(repo, model):
    await imported(repo, user("a"), reply("left"), under(1, reply("b")))
    left = next(op for op in Project(repo.root).read().state.parent.log if op.kind == "replied")
    await Pi(repo.root).fork(left.id, say="c")
    assert [each["content"] for each in model.asked[0].body["messages"][1:]] == ["a", "left", "c"]


async def test_no_secret_reaches_the_log(repo):
    known = 'hunter"Zq7Zq7-password'
    repo.write({".env": f"PASSWORD='{known}'"})
    calls = [call("x", "bash", command=f"echo\n{TOKEN} {known}"), call("y", path="/elsewhere/.env")]
    await imported(
        repo,
        user(f"{'x' * 185} {TOKEN}"),
        reply(TOKEN, {"type": "thinking", "thinking": known}, *calls),
        result("x", known),
        result("y", "OTHER=Zq7"),
        reply(TOKEN, stopReason="error"),
        compaction(TOKEN, 2),
    )
    assert "Zq7" not in log_text(repo)
    assert history(repo) == [PLACEHOLDER] * 4


async def test_what_has_no_counterpart_is_noted(repo):
    image = {"type": "image", "data": "AAAA"}
    done = await imported(repo, user([image, image]), {"type": "novel"}, message("oracle", ""), reply("a"))
    assert done.notes == [
        "Left out: 2 images, 1 'novel' record, 1 'oracle' message.",
        "Its model, proxy/m, has no provider here. Choose one with --model.",
    ]
    assert history(repo) == ["[image left out]\n[image left out]", "a"]


GOOD = lines_of(user("a"), reply("b"))


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        ([], "holds no conversation"),
        (["# Notes"], "line 1: It is not JSON"),
        (GOOD[1:], "line 1: This is not the header"),
        (['{"type": "session"}'], "line 1: The session is of version 1, not 3"),
        ([*GOOD[:2], GOOD[2][:40]], "line 3: It is not JSON"),
        ([*GOOD, "", "[]"], "line 5: Input should be an object"),
        ([GOOD[0], GOOD[2]], "line 2: Its parent, '1', is not among"),
        ([*GOOD, GOOD[2]], "line 4: An earlier entry also has the ID '2'"),
        (lines_of(user([{"type": "text", "text": 7}])), "line 2: message.content.0.text: Input should be"),
    ],
)
async def test_a_wrong_file_is_refused_with_its_line_number_and_nothing_is_written(repo, lines, error):
    repo.write({"uncommitted": "text"})
    path, before = saved(repo, lines), set(repo.root.rglob("*"))
    with pytest.raises(UserError, match=error):
        await import_session(Project(repo.root), path)
    assert set(repo.root.rglob("*")) == before


@pytest.mark.skipif(not RECORDED.is_dir(), reason="the recorded sessions are not beside this checkout")
async def test_a_recorded_session_goes_on_from_its_compaction(repo):
    done = await import_session(Project(repo.root), RECORDED / "branch-and-compaction.jsonl")
    assert (done.branches, done.compactions) == (2, 1)
    summary, *rest = history(repo)
    assert summary.endswith("</modified-files>") and rest == ["done", "Carry on @@hi@@", "done"]
    assert all(text in log_text(repo) for text in ("Fix the typo", "approach A", "approach B"))


def test_the_command_imports_and_inspect_shows_every_branch(repo):
    path = saved(repo, lines_of(user("Question"), reply("Left behind"), under(1, reply("Kept"))))
    assert cli_json(repo.root, "import", str(path))["branches"] == 2
    shown = cli(repo.root, "lanes", "inspect").stdout
    assert shown.index("Left behind") < shown.index("rewound") < shown.index("Kept")
