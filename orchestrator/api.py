"""What the commands do, as async functions."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from oplog import UserError
from oplog.audits import Delivery, Severity
from orchestrator import apply, config, control, forks, jobs, plan_files, settle
from orchestrator.branch import build_branch
from orchestrator.conduct import conduct, resolve, resume
from orchestrator.observer import Observer
from orchestrator.plan import plan_each
from orchestrator.record import Project, Record
from orchestrator.result import Result, Undone
from orchestrator.session import open_session
from orchestrator.verify import Verdict, verify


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
        """One agent, without lanes."""
        return await self._do(self._order(keep_history)(job="run", goal=task))

    async def run_task_file(self, path: Path | str, *, keep_history: bool = False) -> Result:
        """Run the steps of a YAML file, without a model."""
        place = self.project.locate(path)
        return await self._do(self._order(keep_history)(job="run", goal=f"Run {place.name}", task_file=place))

    async def plan(
        self, goal: str, output: Path | str = plan_files.DEFAULT_NAME, *, keep_history: bool = False
    ) -> Result:
        """Explore, and write a plan to `output`. Nothing else changes."""
        path = self.project.locate(output)
        plan_files.check_free(self.project, path)
        return await self._do(self._order(keep_history, carry=False)(job="plan", goal=goal, plan_file=path))

    async def fanout(self, goal: str, *, keep_history: bool = False) -> Result:
        """Plan, run the lanes, merge, check and apply."""
        return await self._do(self._order(keep_history)(job="fanout", goal=goal))

    async def fanout_from(self, plan: Path | str, *, keep_history: bool = False) -> Result:
        """Run a written plan. One from `plan` continues its session, so lanes inherit the exploration."""
        path = self.project.locate(plan)
        written = plan_files.read(path)
        order = self._order(keep_history)
        if written.session in self.project.store.sessions():
            order = partial(order, record=Record(self.project, written.session), carry=False)
        elif written.session:
            self._observer.on_notice(
                f"Session {written.session} is unknown here, so the plan starts a new session."
            )
        return await self._do(
            order(job="fanout", goal=written.title or path.name, plan=lambda *_: written.plan, plan_file=path)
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
        if (task is None) == (run is None):
            raise UserError("--each needs either a task or --run, and not both.", hint="Give one of them.")
        divide = partial(
            plan_each,
            globs=globs,
            exclude=exclude,
            task=task,
            run=run,
            lane_check=lane_check,
            lanes=lanes,
            sample=sample,
        )
        return await self._do(
            self._order(keep_history)(job="fanout", goal=task or run or "", plan=divide, globs=globs)
        )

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
        from orchestrator.audit import deliver, prepare, scope

        def logged(path: Path | str | None) -> str | None:
            return None if path is None else self.project.logged_name(path)

        delivery = Delivery(
            format=format, output=logged(output), fail_on=fail_on, cache=logged(cache), plan=logged(plan)
        )
        deliver.check(self.project, delivery, logged(baseline))
        request = prepare.Request(
            question=question,
            paths=paths,
            since=since,
            baseline=logged(baseline),
            fresh=fresh,
            shard_tokens=shard_tokens,
            delivery=delivery,
        )
        trusted = scope.reader_at(self.project, since) if since else None
        settings = config.load(
            self.project.repository.root, self._overrides, self._observer.on_notice, trusted
        )
        audit = partial(prepare.prepare, self.project, request, settings)
        return await self._do(
            jobs.Order(job="audit", goal=question, settings=settings, audit=audit, read_trusted=trusted)
        )

    async def replay(self, op: str | None = None) -> Result:
        """Carry on the session that holds `op`, or the newest that is unfinished."""
        with open_session(self._holding(op), self._observer) as session:
            await resume(session, self._overrides)
        return Result.of(session.log)

    async def fork(self, op: str, *, say: str | None = None) -> Result:
        """Start a new session from the history and files at `op`. Its lane is told `say` before its next turn."""
        with forks.begin(self.project, op, self._overrides, say, self._observer) as session:
            await conduct(session)
        return Result.of(session.log)

    async def resolve(
        self,
        lane: str,
        how: settle.How,
        session: str | None = None,
    ) -> Result:
        """Settle a `conflicted` lane, and carry its session on.

        `how` is the side to take, or a function from a path and its text with markers to the settled text.
        """
        with open_session(self.project.read(session), self._observer) as opened:
            await resolve(opened, lane, how, self._overrides)
        return Result.of(opened.log)

    async def verify(self, op: str | None = None) -> Verdict:
        """Do again, without a model, what the session that holds `op` did, and compare."""
        session = self.project.store.find_op(op)[0] if op else self.project.store.find_session(None)
        return await verify(self.project, session)

    async def apply(self, session: str | None = None) -> Result:
        """Take what has merged into the working tree. Raises `ApplyRefused` if that conflicts with it."""
        with open_session(self.project.read(session), self._observer) as opened:
            await apply.finish_interrupted(opened)
            await (apply.deliver if opened.state.job.undelivered() else apply.restore)(opened)
        return Result.of(opened.log)

    async def undo(self, lane: str | None = None, session: str | None = None) -> Undone:
        """Take back the newest apply that stands, or one lane of it. The user's later edits are kept."""
        records = [self.project.read(session)] if session else self.project.read_all()
        applied = (
            record
            for record in records
            if record.state.applying or any(job.applies for job in record.state.jobs)
        )
        if (record := next(applied, None)) is None:
            raise UserError("There is nothing to undo.", hint="`pi sessions` shows what has run here.")
        with open_session(record, self._observer) as opened:
            cut_off = opened.state.applying
            await apply.finish_interrupted(opened)
            if cut_off and cut_off.undo:
                return Undone(Result.of(opened.log), cut_off.writes)
            job = next(job for job in reversed(opened.state.jobs) if job.applies)
            writes = await apply.undo(opened, job, opened.log.find_lane(lane) if lane else None)
        return Undone(Result.of(opened.log), writes)

    async def branch(self, name: str, session: str | None = None) -> int:
        """Take what has merged as a new branch on HEAD, and return its number of commits."""
        return await build_branch(self.project.read(session), name)

    async def steer(self, lane: str, text: str, session: str | None = None) -> None:
        """Tell a lane `text` before its next turn, whichever process runs it."""
        record = self.project.read(session)
        await control.send(record, record.find_lane(lane), text)

    async def stop(self, lane: str, session: str | None = None) -> None:
        record = self.project.read(session)
        await control.send(record, record.find_lane(lane), None)

    def result(self, session: str | None = None) -> Result:
        """How a session stands, whether or not it is still running."""
        return Result.of(self.project.read(session))

    def _order(self, keep_history: bool, *, carry: bool = True) -> Callable[..., jobs.Order]:
        settings = config.load(self.project.repository.root, self._overrides, self._observer.on_notice)
        if not keep_history:
            return partial(jobs.Order, settings=settings)
        newest = self.project.read()
        settings = settings.model_copy(update={"model": settings.model or newest.state.job.settings.model})
        return partial(jobs.Order, settings=settings, record=newest, carry=carry)

    async def _do(self, order: jobs.Order) -> Result:
        with self.project.store.in_use():
            async with jobs.begin(self.project, order, self._observer) as session:
                await conduct(session)
        return Result.of(session.log)

    def _holding(self, op: str | None) -> Record:
        if op:
            return Record(self.project, self.project.store.find_op(op)[0])
        newest = None
        for record in self.project.read_all():
            # Damage in the newest is to be reported. In an older one, it must not stand in the way.
            if (newest is None) if record.damage else (record.status != "done"):
                return Record(self.project, record.state.id) if record.damage else record
            newest = newest or record
        return newest or self.project.read()
