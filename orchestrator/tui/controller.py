"""The controller sends what the user types to the engine, and shows what the engine does."""

import asyncio
import traceback
from collections import defaultdict, deque
from dataclasses import replace
from typing import TypeVar

from oplog import PiError, UserError, listed
from orchestrator.api import changes_in
from orchestrator.api.conversation import Conversation
from orchestrator.tui import commands
from orchestrator.tui.conversation_screen import ConversationScreen
from orchestrator.tui.engine_thread import EngineThread, Interrupted, Work
from orchestrator.tui.entries import Action, Note, Question, UserMessage
from orchestrator.tui.lane_history import LaneHistory
from orchestrator.tui.renderer import EntryRenderer
from orchestrator.tui.status import Status
from orchestrator.tui.tree import TreeScreen
from orchestrator.views import Style, summarize, with_program_name

FRAME_S = 0.06
CHOOSE_A_MODEL = "Choose one with /model PROVIDER/NAME, or set PI_MODEL before you start."

T = TypeVar("T")


class Controller:
    def __init__(self, engine: EngineThread) -> None:
        project = engine.conversation.project
        # The renderer has its own reader of file contents, since the record's cannot be shared between threads.
        self.renderer = EntryRenderer(project.open_contents())
        self.view = ConversationScreen(self.renderer, project.directory)
        self.histories = defaultdict[str, LaneHistory](LaneHistory)
        self.status = Status()
        self.busy = False
        self._engine = engine
        self._question: Question | None = None
        self._queue = deque[str]()

    async def open(self) -> None:
        self._note(f"pi, in {self._engine.conversation.project.directory.name}. /help lists the keys.")
        await self._refresh()
        if not self.status.model:
            self._note(f"No model is chosen. {CHOOSE_A_MODEL}", "yellow")
        for entry in self.histories[self.status.parent].entries:
            if isinstance(entry, UserMessage):
                self.view.prompt.remember(entry.text)

    async def submit(self, text: str) -> None:
        """Take `text` as the answer to the open question, as steering for the running turn, or as the next task."""
        self.view.history.follow()
        if await self._answer(text.lower()):
            return
        self.view.prompt.remember(text)
        try:
            command, _ = commands.parse(text)
        except PiError as error:
            self._show_error(error)
            return
        # Only /help and /quit act at once. The other commands need the engine, so they wait for a running turn.
        if command == "/help":
            self._note(commands.help_text(), "plain")
        elif command == "/quit":
            self.view.app.exit()
        elif command or not self.busy or not await self._engine.call(lambda each: each.steer(text)):
            self.enqueue(text)

    def enqueue(self, text: str) -> None:
        self._queue.append(text)
        if not self.busy:
            self.busy = True
            self.view.app.run_worker(self._run_queue())

    def interrupt(self) -> None:
        self._return_queue_to_prompt()
        self._engine.interrupt()

    async def _run_queue(self) -> None:
        while self._queue:
            try:
                await self._run_command(*commands.parse(self._queue.popleft()))
            except Interrupted:
                if not self._is_last_warning("Interrupted."):
                    self._note("Interrupted.", "yellow")
            except PiError as error:
                self._show_error(error)
                self._return_queue_to_prompt()
            except Exception as error:
                # The log is intact whatever went wrong, so the user can go on.
                self.view.history.add(Action(f"pi failed: {error!r}", "red", traceback.format_exc()))
                self._return_queue_to_prompt()
            await self._refresh()
        self.busy = False

    async def _run_command(self, command: str | None, argument: str) -> None:
        match command:
            case None:
                self._require_model()
                await self._run("starting", lambda conversation: conversation.say(argument))
            case "/fanout":
                await self._fanout(argument)
            case "/tree":
                await self._rewind()
            case "/undo":
                await self._run("undoing", Conversation.undo_last)
            case "/compact":
                await self._run("compacting", Conversation.compact)
            case "/model":
                if argument:
                    await self._engine.call(lambda conversation: conversation.use_model(argument))
                    await self._refresh()
                self._require_model()
                self._note(f"The model is {self.status.model}.")
            case "/new":
                await self._engine.call(Conversation.new)
                self.histories.clear()
                self.view.history.replace([])
                self._note("A new conversation. Your files are as they were.")

    async def _fanout(self, goal: str) -> None:
        if not goal:
            hint = "For example: /fanout Add type hints to every module"
            raise UserError("/fanout needs a goal.", hint=hint)
        self._require_model()
        # The summary leaves out the model's answer, which is on the screen already.
        result = replace(await self._run("starting", lambda each: each.fanout(goal)), answer="")
        summary = await self._engine.call(lambda each: summarize(each.record, result) if each.record else "")
        self._note(summary, "plain")

    async def _rewind(self) -> None:
        if not (points := await self._engine.call(Conversation.points)):
            raise UserError("The conversation has not begun.", hint="Say something first.")
        screen = TreeScreen(points, self.histories[self.status.parent].call_of_op)
        if chosen := await self.view.app.push_screen_wait(screen):
            writes = await self._run("going back", lambda conversation: conversation.rewind(chosen))
            paths = listed([each.path for each in writes])
            files = f"Restored {paths}." if writes else "No file had to change."
            self._note(f"Now just after op {chosen}. {files}", "cyan")

    async def _run(self, activity: str, work: Work[T]) -> T:
        """Run `work` on the engine. The screen polls once a frame, so that no number of lanes can flood it."""
        running = self._engine.start(work)
        while activity:
            await asyncio.wait([running], timeout=FRAME_S)
            activity = "" if running.done() else activity
            await self._refresh(activity)
        return running.result()

    async def _refresh(self, activity: str = "") -> None:
        update = await self._engine.call(self._engine.events.take)
        for event in update.events:
            if isinstance(event, str):
                self._note(with_program_name(event), "yellow")
            else:
                self.renderer.contents.learn(changes_in(event))
                self.histories[event.lane].add_op(event)
        for lane, piece in update.streamed.items():
            self.histories[lane].stream(piece)
        if update.question:
            self.renderer.contents.learn(update.question.changes)
        if update.status.parent != self.status.parent:
            self.histories[update.status.parent].show_in(self.view.history)
        self.status, self._question = update.status, update.question
        self.view.show(update, activity, self._queue)

    async def _answer(self, text: str) -> bool:
        """Answer the open question with `text`. Return false if there is no question, or `text` is no answer."""
        question, to_all = self._question, text in ("a", "all")
        if question is None or not (text in ("y", "yes", "n", "no") or (to_all and question.changes)):
            return False
        events = self._engine.events
        await self._engine.call(lambda _: events.answer(question, agreed=text[0] != "n", to_all=to_all))
        return True

    def _require_model(self) -> None:
        if not self.status.model:
            raise UserError("No model is chosen.", hint=CHOOSE_A_MODEL)

    def _return_queue_to_prompt(self) -> None:
        """The user queued these inputs expecting the one before them to succeed, so they must not run now."""
        if self._queue:
            self.view.prompt.put("\n".join(filter(None, [*self._queue, self.view.prompt.text])))
            self._queue.clear()

    def _note(self, text: str, style: Style = "dim") -> None:
        self.view.history.add(Note(text, style))

    def _show_error(self, error: PiError) -> None:
        # A turn that pauses logs the reason, so the message may be on the screen already.
        text = error.hint if self._is_last_warning(error.message) else f"{error.message} {error.hint}"
        if text:
            self._note(with_program_name(text.strip()), "red")

    def _is_last_warning(self, text: str) -> bool:
        return self.view.history.entries[-1:] == [Note(text, "yellow")]
