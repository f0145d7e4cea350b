"""From opening the interface to leaving it: what the user types goes to the engine, and what it does is shown."""

import asyncio
import traceback
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

from oplog import PiError
from orchestrator.api import changes_in
from orchestrator.api.conversation import Conversation
from orchestrator.tui import commands
from orchestrator.tui.engine import Engine, Interrupted
from orchestrator.tui.entries import Entry, Note, Question, Said, Step
from orchestrator.tui.narrator import Narrator
from orchestrator.tui.painter import Painter
from orchestrator.tui.relay import Update
from orchestrator.tui.status import Status
from orchestrator.tui.view import ConversationScreen
from orchestrator.views import with_program_name

FRAME_S = 0.06

T = TypeVar("T")


class Sitting:
    def __init__(self, engine: Engine) -> None:
        project = engine.conversation.project
        # Contents of its own, since the record's are not safe to share between threads.
        self.painter = Painter(project.open_contents())
        self.view = ConversationScreen(self.painter, project.directory, commands.COMMANDS)
        self.narrators = defaultdict[str, Narrator](Narrator)
        self.status = Status()
        self.question: Question | None = None
        self.busy = False
        self._engine = engine
        self._waiting = deque[str]()
        self._doing = ""

    async def open(self) -> None:
        self.tell(Note(f"pi, in {self._engine.conversation.project.directory.name}. /help lists the keys."))
        await self.catch_up()
        if not self.status.model:
            self.tell(Note(f"No model is chosen. {commands.CHOOSE_A_MODEL}", "yellow"))
        for entry in self.narrators[self.status.parent].entries:
            if isinstance(entry, Said):
                self.view.prompt.remember(entry.text)

    async def begin_again(self) -> None:
        self.narrators.clear()
        self.view.history.replace([])
        await self.catch_up()

    async def submit(self, text: str) -> None:
        """An answer to the open question, a word to the running turn, or the next thing to do."""
        self.view.history.follow()
        if await self._answer(text.lower()):
            return
        self.view.prompt.remember(text)
        try:
            command, argument = commands.parse(text)
        except PiError as error:
            self._complain(error)
            return
        if not command.waits:
            await command.run(self, argument)
        elif not (self.busy and command is commands.SAY and await self.look(lambda each: each.steer(text))):
            self.enqueue(text)

    def enqueue(self, text: str) -> None:
        self._waiting.append(text)
        if not self.busy:
            self.busy = True
            self.view.app.run_worker(self._work())

    def interrupt(self) -> None:
        self._take_back_waiting()
        self._engine.interrupt()

    def tell(self, entry: Entry) -> None:
        self.view.history.add(entry)

    async def look(self, function: Callable[[Conversation], T]) -> T:
        return await self._engine.look(lambda: function(self._engine.conversation))

    async def call(self, doing: str, work: Callable[[Conversation], Awaitable[T]]) -> T:
        """The screen asks for news at its own pace, so that no number of lanes can flood it."""
        running, self._doing = self._engine.start(lambda: work(self._engine.conversation)), doing
        while self._doing:
            await asyncio.wait([running], timeout=FRAME_S)
            self._doing = "" if running.done() else doing
            await self.catch_up()
        return running.result()

    async def catch_up(self) -> None:
        update = await self.look(self._engine.relay.take)
        self._narrate(update)
        if update.status.parent != self.status.parent:
            self.narrators[update.status.parent].show_in(self.view.history)
        self.status, self.question = update.status, update.question
        self.view.show(update, self._doing, self._waiting)

    def _narrate(self, update: Update) -> None:
        for event in update.events:
            if isinstance(event, Note):
                self.tell(Note(with_program_name(event.text), event.style))
            else:
                self.painter.contents.learn(changes_in(event))
                self.narrators[event.lane].hear(event)
        for lane, piece in update.streamed.items():
            self.narrators[lane].stream(piece)
        if update.question:
            self.painter.contents.learn(update.question.changes)

    async def _work(self) -> None:
        while self._waiting:
            command, argument = commands.parse(self._waiting.popleft())
            try:
                await command.run(self, argument)
            except Interrupted:
                if not self._has_just_said("Interrupted."):
                    self.tell(Note("Interrupted.", "yellow"))
            except PiError as error:
                self._complain(error)
                self._take_back_waiting()
            except Exception as error:
                # The log is intact whatever went wrong, so the user can go on.
                self.tell(Step(f"pi failed: {error!r}", "red", "".join(traceback.format_exception(error))))
                self._take_back_waiting()
            await self.catch_up()
        self.busy = False

    async def _answer(self, text: str) -> bool:
        question = self.question
        if question is None or text not in ("y", "yes", "n", "no", *("a", "all") * bool(question.changes)):
            return False
        await self._engine.look(
            lambda: self._engine.relay.answer(question, agreed=text[0] != "n", from_now_on=text[0] == "a")
        )
        return True

    def _take_back_waiting(self) -> None:
        """They were typed in the belief that what came before would succeed."""
        if self._waiting:
            self.view.prompt.put("\n".join(filter(None, [*self._waiting, self.view.prompt.text])))
            self._waiting.clear()

    def _complain(self, error: PiError) -> None:
        # A turn that pauses has logged why.
        text = error.hint if self._has_just_said(error.message) else f"{error.message} {error.hint}"
        if text:
            self.tell(Note(with_program_name(text.strip()), "red"))

    def _has_just_said(self, text: str) -> bool:
        return self.view.history.entries[-1:] == [Note(text, "yellow")]
