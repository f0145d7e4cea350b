"""What the commands do, as async functions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from oplog import AuditOutputs, Severity
from orchestrator.config.settings import continued, load_settings
from orchestrator.delivery import plan_files
from orchestrator.engine import JobRequest
from orchestrator.jobs import deliver
from orchestrator.jobs.audit.options import AuditOptions
from orchestrator.jobs.fanout import Sweep, WrittenPlan
from orchestrator.jobs.fork import fork_session
from orchestrator.jobs.kinds import guards_of, kind_of
from orchestrator.jobs.resume import resolve_conflict, resume
from orchestrator.jobs.start import start_job
from orchestrator.jobs.steer import steer
from orchestrator.merging.resolve import Choice
from orchestrator.session import Observer, Project, SessionRecord
from orchestrator.session.writer import open_session
from orchestrator.upkeep.verify import Verification, verify
from orchestrator.views import Result, Undone


class Pi:
    """pi-lanes at work on the repository that holds `directory`.

    `settings` are keys of `config.toml`, and outrank it. A job that falls short returns a `Result`
    that says so; bad input raises `UserError`.
    """

    def __init__(
        self, directory: Path | str = ".", *, observer: Observer | None = None, **settings: Any
    ) -> None:
        self.project = Project(directory)
        self._observer = observer or Observer()
        self._overrides: Mapping[str, Any] = settings

    async def run(self, task: str, *, keep_history: bool = False) -> Result:
        """Do a task with one agent, without lanes."""
        return await self.run_job("run", task, keep_history=keep_history)

    async def run_task_file(self, path: Path | str, *, keep_history: bool = False) -> Result:
        """Run the steps of a YAML file, without a model."""
        place = self.project.locate(path)
        return await self.run_job("task-file", f"Run {place.name}", place, keep_history=keep_history)

    async def plan(
        self, goal: str, output: Path | str = plan_files.DEFAULT_NAME, *, keep_history: bool = False
    ) -> Result:
        """Explore, and write a plan to `output`. Nothing else changes."""
        return await self.run_job(
            "plan", goal, self.project.locate(output), keep_history=keep_history, carry_over=False
        )

    async def fanout(self, goal: str, *, keep_history: bool = False) -> Result:
        """Plan, run the lanes, merge, check and apply."""
        return await self.run_job("fanout", goal, keep_history=keep_history)

    async def fanout_from(self, plan: Path | str, *, keep_history: bool = False) -> Result:
        """Run a written plan. A plan from `plan` continues its session, so that lanes inherit the exploration."""
        path = self.project.locate(plan)
        written = plan_files.read(path)
        known = written.session in self.project.store.sessions()
        if written.session and not known:
            self._observer.on_notice(
                f"Session {written.session} is unknown here, so the plan starts a new session."
            )
        return await self.run_job(
            "fanout",
            written.title or path.name,
            WrittenPlan(written.plan, path),
            keep_history=keep_history,
            session=written.session if known else None,
            carry_over=not known,
        )

    async def fanout_each(
        self,
        globs: Sequence[str],
        task: str | None = None,
        *,
        run: str | None = None,
        exclude: Sequence[str] = (),
        lanes: int | None = None,
        sample: int | None = None,
        lane_check: str | None = None,
        keep_history: bool = False,
    ) -> Result:
        """Give every matching file to exactly one lane, which does `task` to it or runs the command `run`."""
        sweep = Sweep(globs, task, run, exclude, lanes, sample, lane_check)
        return await self.run_job("fanout", task or run or "--each", sweep, keep_history=keep_history)

    async def audit(
        self,
        question: str,
        *,
        paths: Sequence[str] = (),
        since: str | None = None,
        baseline: Path | str | None = None,
        cache: Path | str | None = None,
        fresh: bool = False,
        shard_tokens: int | None = None,
        output: Path | str | None = None,
        format: Literal["md", "json", "sarif"] = "md",
        fail_on: Severity | None = None,
        plan: Path | str | None = None,
    ) -> Result:
        """Examine every file with read-only lanes. The result's `audit` has the findings and the coverage."""

        def logged(path: Path | str | None) -> str | None:
            return None if path is None else self.project.logged_name(path)

        delivery = AuditOutputs(
            format=format, output=logged(output), fail_on=fail_on, cache=logged(cache), plan=logged(plan)
        )
        options = AuditOptions(
            paths=paths,
            since=since,
            baseline=logged(baseline),
            fresh=fresh,
            shard_tokens=shard_tokens,
            delivery=delivery,
        )
        return await self.run_job("audit", question, options, trusted_revision=since)

    async def run_job(
        self,
        kind: str,
        goal: str,
        options: object = None,
        *,
        keep_history: bool = False,
        session: str | None = None,
        carry_over: bool = True,
        trusted_revision: str | None = None,
    ) -> Result:
        """Run a job of any kind in `jobs/kinds.py`. The methods above are the documented ways to call this."""
        project = self.project
        read_trusted = project.reader_at(trusted_revision) if trusted_revision else None
        settings = load_settings(
            project.repository.root, self._overrides, self._observer.on_notice, read_trusted
        )
        record = project.read(session) if keep_history or session else None
        if record:
            settings = continued(
                settings, guards_of(record.state.job), self._overrides, self._observer.on_notice
            )
        request = JobRequest(
            project=project,
            goal=goal,
            settings=settings,
            options=options,
            record=record,
            carry_over=carry_over,
            read_trusted=read_trusted,
        )
        async with start_job(kind, request, self._observer) as runner:
            await runner.run()
        return Result.of(runner.session.record)

    async def replay(self, op: str | None = None) -> Result:
        """Carry on the session that holds `op`, or the newest that is unfinished."""
        with open_session(self._session_to_replay(op), self._observer) as session:
            await resume(session, self._overrides)
        return Result.of(session.record)

    async def fork(self, op: str, *, say: str | None = None) -> Result:
        """Start a new session from the history and files at `op`. Its lane is told `say` before its next turn."""
        with fork_session(self.project, op, self._overrides, say, self._observer) as runner:
            await runner.run()
        return Result.of(runner.session.record)

    async def resolve(self, lane: str, how: Choice, session: str | None = None) -> Result:
        """Settle a `conflicted` lane, and carry its session on.

        `how` is the side to take, or a function from a path and its text with markers to the settled text.
        """
        with open_session(self.project.read(session), self._observer) as opened:
            await resolve_conflict(opened, lane, how, self._overrides)
        return Result.of(opened.record)

    async def verify(self, op: str | None = None) -> Verification:
        """Do again, without a model, what the session that holds `op` did, and compare."""
        session = self.project.store.find_op(op)[0] if op else self.project.store.find_session(None)
        return await verify(self.project, session, kind_of)

    async def apply(self, session: str | None = None, *, force: bool = False) -> Result:
        """Take what has merged into the working tree.

        Raises `ApplyRefused` if that conflicts with the user's changes or, without `force`, fails the check with them.
        """
        with open_session(self.project.read(session), self._observer) as opened:
            await deliver.apply(opened, force=force)
        return Result.of(opened.record)

    async def undo(self, lane: str | None = None, session: str | None = None) -> Undone:
        """Take back the newest apply that is not yet undone, or one lane of it. The user's later edits are kept."""
        with open_session(deliver.last_applied(self.project, session), self._observer) as opened:
            writes = await deliver.undo(opened, lane)
        return Undone(Result.of(opened.record), writes)

    async def branch(self, name: str, session: str | None = None) -> deliver.BranchResult:
        """Take what has merged as a new branch on HEAD, and check that branch's tree."""
        with open_session(self.project.read(session), self._observer) as opened:
            return await deliver.make_branch(opened, name)

    async def steer(self, lane: str, text: str, session: str | None = None) -> None:
        """Tell a lane `text` before its next turn, whichever process runs it."""
        record = self.project.read(session)
        await steer(record, record.find_lane(lane), text)

    async def stop(self, lane: str, session: str | None = None) -> None:
        record = self.project.read(session)
        await steer(record, record.find_lane(lane), None)

    def result(self, session: str | None = None) -> Result:
        """Return how a session stands, whether or not it is still running."""
        return Result.of(self.project.read(session))

    def _session_to_replay(self, op: str | None) -> SessionRecord:
        if op:
            return SessionRecord(self.project, self.project.store.find_op(op)[0])
        newest = None
        for record in self.project.read_all():
            # Damage in the newest session must be reported, but damage in an older one must not block a replay.
            if record.damage and newest is None:
                return SessionRecord(self.project, record.state.id)
            if not record.damage and record.status != "done":
                return record
            newest = newest or record
        return newest or self.project.read()
