import threading

import pytest
import trio

from lanes.agent.compaction import SUMMARISE
from orchestrator import Observer, Pi, UserError
from orchestrator.api.conversation import Conversation
from tests.script import bash, edit, fanout, read, write


class User(Observer):
    def __init__(self):
        self.questions = 0

    async def confirm(self, action):
        self.questions += 1
        return "declined" not in action

    async def confirm_changes(self, record, changes):
        self.questions += 1
        return changes[0].path != "declined"


def said(model):
    return [each["content"] for each in model.asked[-1].body["messages"][2:] if each["role"] == "user"]


async def test_each_confirmed_change_is_applied_at_once_and_the_users_own_are_seen(repo, model):
    model.set(
        parent=[
            [write("a", "1"), write("declined", ""), bash("true")],
            lambda _: str(repo.files()),
            read("a"),
        ]
    )
    talk = Conversation(repo.root, observer=(user := User()))
    assert ((await talk.say("One.")).answer, user.questions) == ("{'a': '1'}", 2)
    repo.write({"a": "mine"})
    await talk.say("Two.")
    assert model.results()[1:] == [
        "The user declined this change, so it was not made.",
        "[Exit status 0.]",
        "mine",
    ]


async def test_undo_takes_back_one_change_at_a_time_across_turns_and_the_model_is_told(repo, model):
    model.set(parent=[write("a", "1"), "Done.", edit("a", "1", "2"), write("b", "")])
    talk = Conversation(repo.root, observer=User())
    await talk.say("One.")
    await talk.say("Two.")
    for expected in ({"a": "2"}, {"a": "1"}, {}):
        await talk.undo_last()
        assert repo.files() == expected
    with pytest.raises(UserError, match="nothing to undo"):
        await talk.undo_last()
    await talk.say("Three.")
    assert (repo.files(), said(model)[-2]) == ({}, "The user has undone your last change, to a.")


async def test_rewinding_moves_history_and_files_in_either_direction(repo, model):
    model.set(parent=[write("a", "1"), "Done.", write("a", "2")])
    talk = Conversation(repo.root, observer=User())
    await talk.say("One.")
    await talk.say("Two.")
    repo.write({"mine": ""})
    first, second = (op.id for op in talk.points() if op.kind == "performed")
    await talk.rewind(first)
    assert repo.files() == {"a": "1", "mine": ""}
    await talk.say("Other.")
    assert said(model) == ["Other."]
    await talk.rewind(second)
    assert repo.files() == {"a": "2", "mine": ""}
    await Pi(repo.root).run("More.", keep_history=True)
    assert said(model) == ["Two.", "Task: More."]


async def test_a_command_runs_in_the_real_checkout_only_once_confirmed(repo, model):
    repo.commit({"a": "1"})
    commands = [
        {"tool": "checkout", "command": each}
        for each in ("touch declined", "echo 3 > b; git commit -qam Mine")
    ]
    model.set(parent=[[write("a", "2"), *commands, read("b")]])
    await Conversation(repo.root, observer=User(), mode="auto").say("Commit.")
    assert (repo.git("log", "-1", "--format=%s"), repo.files(), model.results()[-1]) == (
        "Mine\n",
        {"a": "2", "b": "3\n"},
        "3\n",
    )


async def test_a_turn_is_steered_and_interrupted_and_the_next_goes_on(repo, model):
    go = threading.Event()
    model.set(parent=[lambda _: go.wait(30) and "Done.", bash("sleep 600")])
    talk = Conversation(repo.root, observer=User())
    async with trio.open_nursery() as nursery:
        nursery.start_soon(talk.say, "One.")
        await trio.to_thread.run_sync(model.wait_for, "parent", 0)
        assert talk.steer("Also this.")
        go.set()
        while not talk.record.state.parent.dialogue.pending:  # noqa: ASYNC110
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    assert not talk.steer("Too late.")
    assert (await talk.say("Two.")).status == "done"
    assert (said(model), model.results()) == (["Also this.", "Two."], ["Stopped before it had a result."])


@pytest.mark.parametrize(("path", "kept"), [("wanted", {"wanted"}), ("declined", set())])
async def test_what_an_unfinished_fanout_merged_reaches_the_files_only_if_confirmed(repo, model, path, kept):
    model.set(parent=[fanout("ok", "bad"), "Done.", write("next", "")], ok=[write(path, "")], bad=[400])
    talk = Conversation(repo.root, observer=User())
    await talk.fanout("Go.")
    assert ((await talk.say("Next.")).status, repo.files().keys()) == ("done", {"next", *kept})


async def test_compacting_and_changing_the_model(repo, model):
    model.set(parent=["First.", lambda asked: "The notes." if asked.last == SUMMARISE else "?"])
    talk = Conversation(repo.root, observer=User())
    await talk.say("One.")
    await talk.compact()
    talk.use_model("openai-chat/other")
    await talk.say("Two.")
    assert (model.asked[-1].body["model"], model.asked[-1].body["messages"][1]["content"][-10:]) == (
        "other",
        "The notes.",
    )


async def test_steering_that_an_interrupt_left_unread_comes_before_the_next_message(repo, model):
    model.set(parent=[bash("sleep 600")])
    talk = Conversation(repo.root, observer=User())
    async with trio.open_nursery() as nursery:
        nursery.start_soon(talk.say, "One.")
        await trio.to_thread.run_sync(model.wait_for, "parent", 0)
        assert talk.steer("Use tabs.")
        nursery.cancel_scope.cancel()
    model.set(parent=[])
    await talk.say("No, use spaces.")
    assert said(model) == ["Use tabs.", "No, use spaces."]


async def test_a_change_that_conflicts_with_an_edit_during_the_turn_is_refused_and_the_talk_goes_on(
    repo, model
):
    repo.commit({"a": "0\n"})

    def overtaken(_):
        repo.write({"a": "mine\n"})
        return write("a", "theirs\n")

    model.set(parent=[overtaken, "Done.", read("a")])
    talk = Conversation(repo.root, observer=User())
    await talk.say("One.")
    await talk.say("Two.")
    refusal, seen = model.results()
    assert "was not made" in refusal and seen.strip() == "mine"


async def test_a_conversation_verifies_after_its_files_have_changed_again(repo, model):
    model.set(parent=[write("b", "one\n"), "Wrote.", write("b", "two\n"), "Rewrote."])
    talk = Conversation(repo.root, observer=Observer(), mode="auto")
    await talk.say("Write.")
    await talk.say("Again.")
    verified = await Pi(repo.root).verify()
    assert (verified.difference, verified.compared) == (None, 2)
