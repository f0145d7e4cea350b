"""Starting a job. All that can be wrong with it is found here, before anything is logged or spent."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import Any

import trio

from lanes.agent.instructions import instructions, read_through_link
from lanes.files import FILE_BYTES_MAX, Base, SecretFiles, Tree
from lanes.git.snapshot import Scan, scan
from lanes.tools.skills import skills
from lanes.workspace import describe
from oplog import Preamble, Sandbox, UserError, listed, ops
from orchestrator.config.providers import redactor_for
from orchestrator.delivery.interrupted import refuse_if_cut_off, refuse_while_half_applied
from orchestrator.delivery.working_tree import repository_lock
from orchestrator.engine import DRIVERS, JobRunner, Toolset, require_model
from orchestrator.engine.kind import JobKind, JobRequest, JobSetup, StartFields
from orchestrator.extensions.loading import LoadedExtensions, load_extensions
from orchestrator.jobs.delegation import validate_plan
from orchestrator.jobs.kinds import kind_named, kind_of
from orchestrator.session import Observer, SessionRecord
from orchestrator.session.world import REAL_WORLD, World
from orchestrator.session.writer import open_session


@asynccontextmanager
async def start_job(
    name: str, request: JobRequest[Any], observer: Observer, world: World = REAL_WORLD
) -> AsyncIterator[JobRunner]:
    """Log the first op of a job of the kind `name`, and hold its session open for the caller to run."""
    kind, project, root = kind_named(name), request.project, request.project.repository.root
    _validate(kind, request)
    extensions = load_extensions(root if kind.policy.trusts_project else None)
    with project.store.in_use():
        found = await _scan(kind, request, observer)
        preamble, fields = await trio.to_thread.run_sync(
            _prepare, kind, request, found, extensions, observer, abandon_on_cancel=True
        )
        base = found.pin(project.repository, project.store.blobs)
        record = request.record or SessionRecord(project, project.store.create(base.id, request.goal))
        record.bases[base.id] = found.base
        with open_session(record, observer, world) as session:
            state, runner = session.state, JobRunner(session, kind, extensions)
            session.redact = redactor_for(
                project.repository, project.store.blobs, base, found.base.files_under, request.settings
            )
            started = ops.Started(
                lane=state.parent.id if state.jobs else state.id,
                goal=request.goal,
                base=base,
                settings=request.settings,
                preamble=None if state.jobs and state.preamble == preamble else preamble,
                extensions=tuple(extensions.names),
                **{
                    "job": name,
                    **fields,
                    **(await _handover(runner, request, found.base) if state.jobs else {}),
                },
            )
            session.append(started)
            yield runner


def _validate(kind: JobKind[Any], request: JobRequest[Any]) -> None:
    if not request.goal.strip():
        raise UserError("The task is empty.", hint="Say what to do, in quotes.")
    kind.validate(request)
    sandbox = request.settings.sandbox
    if sandbox != Sandbox() and (backend := describe(request.project.repository, sandbox)).refusal:
        raise UserError(backend.refusal, hint=backend.advice or "")


async def _scan(kind: JobKind[Any], request: JobRequest[Any], observer: Observer) -> Scan:
    project, secrets = request.project, SecretFiles(request.settings.sandbox.expose)
    # The lock keeps the scan from seeing half of another job's apply.
    async with repository_lock(project.store) if project.store.directory.exists() else nullcontext():
        refuse_while_half_applied(project)
        found = await trio.to_thread.run_sync(
            partial(
                scan, project.repository, secrets, without=kind.left_out(request), into=project.store.blobs
            ),
            abandon_on_cancel=True,
        )
    if found.unreadable:
        observer.on_notice(
            f"Left out, as unreadable or over {FILE_BYTES_MAX >> 20} MB: {listed(found.unreadable)}."
        )
    if operation := project.repository.operation_in_progress():
        observer.on_notice(f"A git {operation} is in progress. Nothing will be applied until it has ended.")
    return found


def _prepare(
    kind: JobKind[Any],
    request: JobRequest[Any],
    found: Scan,
    extensions: LoadedExtensions,
    observer: Observer,
) -> tuple[Preamble, StartFields]:
    repository, contents = request.project.repository, request.project.open_contents()

    def notify(text: str) -> None:
        trio.from_thread.run_sync(observer.on_notice, text)

    read = request.read_trusted or partial(read_through_link, Tree(found.base), contents)
    text, added = instructions(repository.root, repository.prefix, read), []
    if kind.policy.trusts_project:
        text, added = text + skills(repository.root, notify), [Toolset.of(*extensions.tools)]
    preamble = kind.preamble(text, added)
    fields = kind.start(request, JobSetup(found, contents, preamble, extensions, notify))
    if plan := fields.get("plan"):
        validate_plan(plan, {}, request.settings)
        if any(DRIVERS[spec.driver].uses_model and not spec.model for spec in plan.lanes):
            require_model(request.settings)
    return preamble, fields


async def _handover(runner: JobRunner, request: JobRequest[Any], base: Base) -> dict[str, Any]:
    """Return the fields of `ops.Started` that say what the new job takes over from the previous one."""
    session, state = runner.session, runner.session.state
    refuse_if_cut_off(state)
    if kind_of(state.job).policy.read_only or not state.job.is_outstanding:
        return {}
    changes = await runner.kind.carry_over(session, base) if request.carry_over else ()
    # An interactive job has no lanes and no check, so it can take over only files.
    goes_on = request.carry_over and not runner.kind.policy.interactive
    if not goes_on:
        work = "other work" if changes else "work"
        session.observer.on_notice(
            f"This sets aside the last job's {work}. `pi replay {state.last_op} --fork` recovers it."
        )
    return {"goes_on": goes_on, "changes": changes}
