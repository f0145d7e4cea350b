"""Progress on stderr: plain lines, and on a terminal a live board of the lanes beneath them."""

import codecs
import sys
from collections import Counter
from typing import TYPE_CHECKING

import trio

from oplog import Op, counted, one_line, ops
from orchestrator.api import Observer, SessionRecord
from orchestrator.cli.terminal import say
from orchestrator.views import safe, table, transcript, with_program_name

if TYPE_CHECKING:
    from rich.text import Text

REFRESH_S = 0.1


class LineProgress(Observer):
    """A line for each thing that the parent does, and for each lane's start and end."""

    def __init__(self, *, yes: bool) -> None:
        self.record: SessionRecord | None = None
        self.has_logged = False
        self._yes = yes
        self._can_ask = sys.stdin.isatty() and sys.stderr.isatty()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._partial_line = ""

    async def keep_up(self) -> None:
        """Keep the display up to date beside the job, until cancelled."""

    def on_open(self, record: SessionRecord) -> None:
        self.record = record

    def on_op(self, record: SessionRecord, op: Op) -> None:
        self.has_logged = True
        lane = record.state.lanes[op.lane]
        match op:
            case ops.Started() | ops.Resumed() | ops.Branched():
                self.print(f"Session {record.state.id}")
            case ops.Replied() if lane.parent is None and op.reply.calls:
                self.print(f"{lane.name}: {transcript.describe_op(op).headline}")
            case ops.Steered():
                self.print(f"{lane.name}: {transcript.describe_op(op).headline}")
            case ops.Forked() if op.moved:
                self.print(f"{lane.name}: rebased {transcript.describe_op(op).headline}")
            case ops.Forked():
                self.on_start(lane.name)
            case ops.Merged() | ops.Ended() if lane.parent and lane.settled:
                if lane.spec.only_reads and lane.succeeded:
                    self.print(f"{lane.name}: done")
                else:
                    self.print(
                        f"{lane.name}: {lane.status}. {lane.trouble or counted(len(lane.files()), 'file')}"
                    )
            case ops.Faulted(wait_s=None) | ops.Compacted(of="inherited"):
                pass
            case ops.Checked(destination="working tree"):
                pass  # If progress is being saved in the repository, a line now would change the tree again.
            case ops.Checked() | ops.Faulted() | ops.Compacted():
                if isinstance(op, ops.Checked) and lane.parent is None and not op.baseline:
                    self.on_check_output(b"\n" if self._partial_line else b"")
                self.print(f"{lane.name}: {op.kind} {transcript.describe_op(op).headline}")

    def on_start(self, lane: str) -> None:
        self.print(f"{lane}: running")

    def on_check_output(self, output: bytes) -> None:
        *lines, self._partial_line = (self._partial_line + self._decoder.decode(output)).split("\n")
        for line in lines:
            # A progress bar redraws its line, and only the last drawing matters.
            self.print("  | " + line.rstrip("\r").rpartition("\r")[2])
        self._partial_line = self._partial_line[-2000:]

    def on_notice(self, text: str) -> None:
        self.print(with_program_name(text))

    async def confirm_plan(self, description: str) -> bool:
        self.print(description)
        return self._yes or not self._can_ask or await self.ask("Run it?")

    async def confirm(self, action: str) -> bool:
        self.print(action)
        return self._yes or (self._can_ask and await self.ask("Allow it?"))

    async def ask(self, question: str) -> bool:
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        await trio.lowlevel.wait_readable(sys.stdin)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def print(self, text: str) -> None:
        say(text)


class LiveProgress(LineProgress):
    def __init__(self, *, yes: bool) -> None:
        from rich.console import Console  # A run without a terminal saves 40 ms without rich.
        from rich.live import Live

        super().__init__(yes=yes)
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._streamed: dict[str, str] = {}

    async def keep_up(self) -> None:
        # Nothing is drawn before the first op, so that an editor or an error has the terminal to itself.
        while not self.has_logged:  # noqa: ASYNC110
            await trio.sleep(REFRESH_S)
        with self._live:
            while True:
                if self._live.is_started:
                    self._live.update(self._draw(), refresh=True)
                await trio.sleep(REFRESH_S)

    def on_op(self, record: SessionRecord, op: Op) -> None:
        self._streamed.pop(op.lane, None)
        super().on_op(record, op)

    def on_start(self, lane: str) -> None:
        """Print nothing, since the live board shows which lanes are running."""

    def on_text(self, lane: str, text: str) -> None:
        self._streamed[lane] = (self._streamed.get(lane, "") + text)[-70:]

    async def ask(self, question: str) -> bool:
        self._live.update("")
        self._live.stop()
        try:
            return await super().ask(question)
        finally:
            self._live.start()

    def print(self, text: str) -> None:
        self._console.print(safe(text), soft_wrap=True)

    def _draw(self) -> "Text":
        from rich.text import Text

        board = Text(no_wrap=True, overflow="ellipsis")
        if self.record is None:
            return board
        state = self.record.state
        tally = Counter(
            "ready to merge" if lane.ending and not lane.settled else lane.status
            for lane in state.job.lanes.values()
        )
        running = [lane for lane in state.job.lanes.values() if lane.status == "running"] or [state.parent]
        rows = [
            (
                f"▸ {lane.name}",
                counted(len(lane.work.paths()), "file"),
                one_line(self._streamed.get(lane.id) or transcript.activity(lane), 80),
            )
            for lane in running[: max(1, self._console.height - 4)]
        ]
        board.append("\n".join(table(rows)), "cyan")
        return board.append("\n" + ", ".join(f"{count} {status}" for status, count in tally.items()), "dim")
