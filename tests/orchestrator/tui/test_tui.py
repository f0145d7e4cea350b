"""These tests drive the interactive interface by its keys, with the scripted model and a real repository."""

import asyncio
import functools
import json
import os
import pty
import select
import signal
import subprocess
import threading
from contextlib import asynccontextmanager, closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from textual import events

from lanes.files.contents import Contents
from oplog import Blobs
from orchestrator.session.record import Project
from orchestrator.tui.app import PiApp
from orchestrator.tui.completion import Completion, complete
from orchestrator.tui.engine_thread import EngineThread
from orchestrator.tui.entries import Action, Answer, Question, UserMessage
from orchestrator.tui.markdown import split_complete_blocks
from orchestrator.tui.renderer import EntryRenderer
from tests.script import MODEL, PI, bash, edit, fanout, write

TIMEOUT_S = 30


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        return "\n".join(line.text for line in self.app.screen._compositor.render_strips())

    def press(self, *keys):
        """Send the keys in one burst, as a slow link delivers them."""
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))

    def send(self, text):
        self.press(*text, "enter")

    async def until(self, condition):
        try:
            async with asyncio.timeout(TIMEOUT_S):
                while not condition():
                    await self.pilot.pause(0.02)
        except TimeoutError:
            pytest.fail(f"The condition never held. The screen:\n{self.screen}")

    async def sees(self, *texts):
        await self.until(lambda: all(text in screen for screen in [self.screen] for text in texts))

    async def sees_when_idle(self, *texts):
        await self.sees(*texts, " ready ")
        await self.until(lambda: not self.app.controller.busy)


@asynccontextmanager
async def opened(repo, *, keep_history=False, **settings):
    with closing(EngineThread(repo.root, settings, keep_history=keep_history)) as engine:
        async with PiApp(engine).run_test(size=(110, 50)) as pilot:
            user = User(pilot)
            await user.sees(" ready ")
            yield user


def on_asyncio(test):
    """Textual needs asyncio, and pytest would give a coroutine function to trio."""
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@contextmanager
def held(turn):
    """Yield a scripted turn that the model sends only once the `with` block ends."""
    released = threading.Event()
    try:
        yield lambda _: released.wait(TIMEOUT_S) and turn
    finally:
        released.set()


def user_messages(model):
    return [each["content"] for each in model.asked[-1].body["messages"] if each["role"] == "user"]


@pytest.fixture(autouse=True)
def files(repo):
    repo.commit({"a.py": "x = 1\n", "src/cart.py": "", "src/care plan.md": ""})


@on_asyncio
async def test_a_change_is_shown_asked_about_made_and_undone(repo, model):
    model.set(parent=[edit("a.py", "1", "2"), "It is **two** now."])
    async with opened(repo) as user:
        user.send("Make it two")
        await user.sees("-x = 1", "+x = 2", "Make this change?", "waiting for you")
        assert repo.read("a.py") == "x = 1\n"
        user.send("y")
        await user.sees_when_idle("● edit a.py", "+x = 2", "It is two now.", MODEL, "↑", "price unknown")
        assert repo.read("a.py") == "x = 2\n"
        user.press("ctrl+r")
        await user.sees_when_idle("undo, in 1 file", "-x = 2")
        assert repo.read("a.py") == "x = 1\n"
        user.press("ctrl+r")
        await user.sees("There is nothing to undo.")


@on_asyncio
async def test_yes_to_all_covers_changes_and_never_the_real_checkout(repo, model):
    touch = {"tool": "checkout", "command": "touch real"}
    model.set(parent=[write("no", "1\n"), write("all", "2\n"), write("unasked", "3\n"), touch, "Finished."])
    async with opened(repo) as user:
        user.send("Go")
        await user.sees("no added", "Make this change?")
        user.send("you should know this")
        await user.sees("steering: you should know this", "Make this change?")
        user.send("n")
        await user.sees("all added", "Make this change?")
        user.send("a")
        await user.sees("touch real", "Allow it?", "accepting changes")
        user.send("n")
        await user.sees_when_idle("Finished.")
    assert set(repo.git("ls-files", "--others").split()) == {"all", "unasked"}


@on_asyncio
async def test_typing_steers_a_turn_and_a_command_waits_for_it(repo, model):
    async with opened(repo) as user:
        with held("First answer.") as turn:
            model.set(parent=[turn, "Second answer."])
            user.send("Begin")
            await user.sees("thinking")
            user.send("Use tabs")
            user.send("/model openai-chat/other")
            await user.sees("steering: Use tabs", "next: /model openai-chat/other")
        await user.sees_when_idle("❯ Use tabs", "Second answer.", "The model is openai-chat/other.")
        assert user_messages(model)[-1] == "Use tabs"
        user.send("Again")
        await user.sees_when_idle("Done.")
        assert [asked.body["model"] for asked in model.asked] == ["scripted", "scripted", "other"]


@on_asyncio
async def test_ctrl_c_interrupts_then_clears_then_quits(repo, model):
    model.set(parent=[bash("sleep 600"), write("b", "")])
    async with opened(repo) as user:
        user.send("Wait")
        await user.sees("running bash sleep 600")
        user.press("ctrl+c")
        await user.sees_when_idle("Interrupted.")
        user.send("Write")
        await user.sees("Make this change?")
        user.press("ctrl+c")
        await user.until(lambda: user.screen.count("Interrupted.") == 2 and not user.app.controller.busy)
        assert "Make this change?" not in user.screen and "b" not in repo.files()
        user.press(*"draft")
        await user.sees("draft")
        user.press("ctrl+c", "ctrl+c")
        await user.until(lambda: not user.app.view.prompt.text)
        assert user.app.return_code is None
        user.press("ctrl+c", "ctrl+c")
        await user.until(lambda: user.app.return_code == 0)


@on_asyncio
async def test_a_reply_shows_while_it_is_still_arriving(repo, model, monkeypatch):
    released = threading.Event()

    class StallingHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            chunk = {"choices": [{"index": 0, "delta": {"content": "# Plan\n\nFirst **this**,\nand then"}}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            released.wait(TIMEOUT_S)

    with ThreadingHTTPServer(("127.0.0.1", 0), StallingHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        async with opened(repo) as user:
            user.send("Think")
            await user.sees("  Plan", "First this, and then", "thinking")
            user.press("ctrl+c")
            await user.sees_when_idle("First this, and then", "Interrupted.")
        released.set()


@on_asyncio
async def test_clearing_keeps_the_context_and_new_and_compact_do_not(repo, model):
    model.set(parent=["Noted.", "Still here.", "The gist."])
    async with opened(repo) as user:
        user.send("Remember kiwi")
        await user.sees_when_idle("Noted.")
        user.press("ctrl+l")
        user.send("And?")
        await user.sees_when_idle("Still here.")
        assert "kiwi" not in user.screen and "kiwi" in user_messages(model)[0]
        user.send("/compact")
        await user.sees_when_idle("compacted", "The gist.")
        user.send("/new")
        user.send("Afresh")
        await user.sees_when_idle("A new conversation.", "❯ Afresh", "Noted.")
        assert len(user_messages(model)) == 1 and "gist" not in user.screen


@on_asyncio
async def test_tree_moves_the_history_and_the_files_back_and_forth(repo, model):
    model.set(parent=[edit("a.py", "1", "2"), "Two.", edit("a.py", "2", "3"), "Three."])
    async with opened(repo, mode="auto") as user:
        for text, answer in (("To two", "Two."), ("To three", "Three.")):
            user.send(text)
            await user.sees_when_idle(answer)
        user.send("/tree")
        await user.sees("Go to just after", "Three.")
        user.press("up", "up", "up", "enter")
        await user.sees_when_idle("Restored a.py.", "Two.")
        assert repo.read("a.py") == "x = 2\n" and "three" not in user.screen
        user.send("/tree")
        await user.sees("│ ❯ To three")
        user.press("up", "enter")
        await user.sees_when_idle("Restored a.py.", "Three.")
        assert repo.read("a.py") == "x = 3\n"


@on_asyncio
async def test_a_lanes_transcript_opens_from_the_live_board(repo, model):
    async with opened(repo) as user:
        with held("Right is done.") as turn:
            model.set(
                parent=[fanout("left", "right"), "Both are in."],
                left=[write("l", "l\n")],
                right=[write("r", "from right\n"), turn],
            )
            user.send("/fanout Do both")
            await user.sees("The plan has 2 lanes", "Run this plan?")
            user.send("y")
            await user.sees("1 merged, 1 running", "waiting for lanes")
            user.press("ctrl+o", "down", "enter")
            await user.sees("The task of right.", "+from right", "Esc back")
        await user.sees("Right is done.", "✓ right")
        user.press("escape")
        await user.sees_when_idle("Both are in.", "apply, to 2 files", "2 lanes: 2 merged")
    assert (repo.read("l"), repo.read("r")) == ("l\n", "from right\n")


@on_asyncio
async def test_a_long_history_opens_at_its_end_and_scrolls_to_its_start(repo, model):
    model.set(parent=[[write(f"f{n}", f"text {n}\n" * 30) for n in range(8)], "All written."])
    async with opened(repo, mode="auto") as user:
        user.send("Write them")
        await user.sees_when_idle("All written.")
    async with opened(repo, keep_history=True) as user:
        await user.sees("All written.", "+text 7")
        assert "text 0" not in user.app.view.history.text
        user.press("up")
        await user.until(lambda: user.app.view.prompt.text == "Write them")
        await user.until(lambda: user.press("pageup") or "pi, in repo" in user.screen)
        await user.sees("+text 0")
        user.press("enter")
        await user.sees_when_idle("Done.")


@on_asyncio
async def test_the_prompt_takes_lines_pastes_and_completions_in_order(repo, model):
    async with opened(repo) as user:
        user.press(*"onx", "backspace", "e", "ctrl+j", *"two\\", "enter", *"s", "tab", "tab")
        await user.sees("care\\ plan.md, cart.py")
        user.press("t", "tab")
        await user.sees("src/cart.py")
        user.app.post_message(events.Paste("p\rq\x1b[2J"))
        await user.sees("q\\x1b[2J")
        user.press("enter")
        await user.sees_when_idle("Done.")
    assert user_messages(model)[0].endswith("one\ntwo\nsrc/cart.py p\nq\\x1b[2J")


@on_asyncio
async def test_the_interface_opens_without_a_model_and_names_every_mistake(repo, model, monkeypatch):
    monkeypatch.delenv("PI_MODEL")
    async with opened(repo) as user:
        await user.sees("No model is chosen. Choose one with /model")
        for text, message in {
            "/modle": "The nearest is /model.",
            "/model nonsense": "not of the form PROVIDER/NAME",
            "/fanout": "/fanout needs a goal.",
            "/tree": "has not begun",
            "/new one": "/new takes nothing after it.",
            "/help": "undo the last file change",
            f"/model {MODEL}": f"The model is {MODEL}.",
            "/etc/hosts is a path": "Done.",
        }.items():
            user.send(text)
            await user.sees_when_idle(message)
        user.press("ctrl+d")
        await user.until(lambda: user.app.return_code == 0)


HOSTILE = (
    "[@click=app.quit]m[/] \x1b]0;t\x07 &#x202e; [l](http://x.invalid) ![i](u) <http://y.invalid> Vec<T>"
)


@pytest.mark.parametrize(
    "entry", [UserMessage(HOSTILE), Answer(HOSTILE), Action(HOSTILE), Question("?", HOSTILE)]
)
def test_text_stays_text(entry, tmp_path):
    lines = EntryRenderer(Contents(tmp_path, Blobs(tmp_path))).render(entry, 200)
    text = "".join(line.text for line in lines)
    assert text.isprintable()
    assert all(kept in text for kept in ("[@click=app.quit]m[/]", "\\x1b]0;t\\x07", "x.invalid", "Vec<T>"))
    assert not any(each.style and (each.style.link or each.style.meta) for line in lines for each in line)


@on_asyncio
async def test_files_and_output_stay_text_and_only_a_question_is_never_abridged(repo, model):
    content = "\x1b[2J[b]first\n" + "line\n" * 41 + "last"
    model.set(parent=[write("[b]\x1bname", content), bash("seq 101 120; printf '\\033[2J'")])
    async with opened(repo) as user:
        user.send("Go")
        await user.sees("+last", "Make this change?")
        assert "[b]\\x1bname added +43 -0" in user.app.view.history.text
        user.send("y")
        await user.sees_when_idle("more lines (Ctrl-T)", "earlier lines (Ctrl-T)", "Done.")
        assert "+\\x1b[2J[b]first" in user.app.view.history.text and "\x1b" not in user.screen
        user.press("ctrl+t")
        await user.sees("+last", "101")


@pytest.mark.parametrize(
    ("text", "blocks"),
    [("a\n\nb\n", "a\n"), ("1. a\n\n2", ""), ("```\na\n\nb\n", ""), ("a\n\n- b\n\n- c\n", "a\n")],
)
def test_only_blocks_that_cannot_change_are_complete(text, blocks):
    assert split_complete_blocks(text) == (blocks, text[len(blocks) + bool(blocks) :])


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("/f", Completion("anout ")),
        ("see `src/care", Completion("\\ plan.md ")),
        ("see src/care\\ p", Completion("lan.md ")),
        ("see ", Completion("", ("a.py", "src/"))),
        ("see .g", Completion("it/")),
        ("see nowhere/x", Completion()),
    ],
)
def test_tab_completes_commands_and_paths(repo, typed, expected):
    assert complete(typed, repo.root, ["/fanout", "/tree"]) == expected


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_or_a_closed_terminal_pauses_the_turn(repo, model, ending):
    model.set(parent=[bash("sleep 600")])
    ours, theirs = pty.openpty()

    def read_until(text):
        seen = b""
        while text not in seen:
            assert select.select([ours], [], [], TIMEOUT_S)[0], seen
            seen += os.read(ours, 65536)

    # The first terminal that a process session's leader opens becomes its controlling terminal.
    command = ["bash", "-c", f'exec "$@" <>{os.ttyname(theirs)} >&0 2>&0', "bash", *PI]
    size = {"COLUMNS": "120", "LINES": "30"}
    process = subprocess.Popen(command, cwd=repo.root, env=os.environ | size, start_new_session=True)
    try:
        read_until(b"ready")
        os.write(ours, b"Wait\r")
        read_until(b"running bash")
        if ending == signal.SIGHUP:
            os.close(ours)
        else:
            process.terminate()
            read_until(b"\x1b[?1049l")  # The user's own screen is back.
        assert process.wait(TIMEOUT_S) == 128 + ending
    finally:
        process.kill()
        os.close(theirs)
    assert Project(repo.root).read().status == "paused"
