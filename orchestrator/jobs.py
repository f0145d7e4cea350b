"""Beginning a job. All that can be wrong with it is found here, before anything is logged or spent."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import trio

from lanes.contents import Contents
from lanes.disk import FILE_BYTES_MAX
from lanes.git.snapshot import Scan, scan
from lanes.globs import Globs
from lanes.merge.trees import merge_into
from lanes.secrets import SecretFiles
from lanes.tools import BASIC_TOOLS
from lanes.tree import Tree
from lanes.workspace import describe
from oplog import Change, Plan, Preamble, Sandbox, Settings, UserError, ops
from oplog.words import counted, listed
from orchestrator import plan_files, prompts, worktree
from orchestrator.budget import check_affordable
from orchestrator.delegation import FANOUT, INSPECT, validate
from orchestrator.observer import Observer
from orchestrator.plan import repo_map
from orchestrator.record import Project, Record
from orchestrator.session import Session, open_session


@dataclass(frozen=True, kw_only=True)
class Order:
    """What the user asked for."""

    job: Literal["run", "plan", "fanout"]
    goal: str
    settings: Settings
    plan: Callable[[Tree, Contents], Plan] | None = None
    """Divides the work, in place of the parent's model."""
    globs: Sequence[str] = ()
    """The files that `plan` is to divide."""
    plan_file: Path | None = None
    """The plan that is to be written, or that was read."""
    session: str | None = None
    """The session to continue."""
    carry: bool = False
    """Whether to go on from that session's unapplied work, as well as from its history."""


@asynccontextmanager
async def begin(project: Project, order: Order, observer: Observer) -> AsyncIterator[Session]:
    if not order.goal.strip():
        raise UserError("The task is empty.", hint="Say what to do, in quotes.")
    if order.plan is None:
        require_model(order.settings)
    if (
        order.settings.sandbox != Sandbox()
        and (refused := describe(project.repository, order.settings.sandbox)).refusal
    ):
        raise UserError(refused.refusal, hint=refused.advice or "")
    found = await _look(project, order, observer)
    tree = Tree(found.base)
    plan = (
        order.plan(tree, Contents(project.repository.objects_dir, project.store.blobs))
        if order.plan
        else None
    )
    if plan:
        validate(plan, {}, order.settings)
        if any(not spec.run and not spec.model for spec in plan.lanes):
            require_model(order.settings)
    base = found.pin(project.repository, project.store.blobs)
    record = Record(project, order.session or project.store.create(base.id, order.goal))
    with open_session(record, observer) as session:
        session.learn_secrets(found.base)
        session.log.bases[base.id] = found.base
        state, preamble = session.state, preamble_for(order.job)
        if state.applying:
            raise UserError(
                f"Session {state.id} was cut off while applying.",
                hint=f"Finish it with `pi replay {state.last_op}`.",
            )
        undelivered = bool(state.jobs) and state.job.is_outstanding
        if undelivered and not order.carry:
            observer.on_notice(
                f"This sets aside the unapplied work of the last job. `pi replay {state.last_op} --fork` recovers it."
            )
        known = bool(state.jobs) and state.parent.history.last is not None
        map_ = None if known or plan else repo_map(tree)
        started = ops.Started(
            lane=state.parent.id if state.jobs else state.id,
            job=order.job,
            goal=order.goal,
            base=base,
            settings=order.settings,
            preamble=None if state.jobs and state.preamble == preamble else preamble,
            prompt=None if plan else prompts.opening(order.job, order.goal, map_, project.repository.prefix),
            plan=plan,
            plan_file=plan_files.logged_name(project, order.plan_file) if order.job == "plan" else None,
            goes_on=order.carry and undelivered,
            changes=await _carried(session, found) if order.carry and undelivered else (),
        )
        session.record(started)
        yield session


def require_model(settings: Settings) -> None:
    if not settings.model:
        raise UserError("No model is chosen.", hint="Pass --model PROVIDER/NAME, or set PI_MODEL.")
    for model in filter(None, (settings.model, settings.lane_model, settings.fallback_model)):
        check_affordable(model, settings)


async def _look(project: Project, order: Order, observer: Observer) -> Scan:
    secrets = SecretFiles(order.settings.sandbox.expose)
    without = plan_files.left_out(project, order.plan_file, writing=order.job == "plan")
    found = await trio.to_thread.run_sync(
        lambda: scan(project.repository, secrets, without=without, into=project.store.blobs),
        abandon_on_cancel=True,
    )
    if found.unreadable:
        observer.on_notice(
            f"Left out, as unreadable or over {FILE_BYTES_MAX >> 20} MB: {listed(found.unreadable)}."
        )
    if order.globs:
        links = (path for path, entry in found.base.files.items() if entry.mode == "link")
        if passed_over := sorted(filter(Globs(order.globs).matches, [*found.hidden, *links])):
            observer.on_notice(f"Left out, as secret files or symbolic links: {listed(passed_over)}.")
    if business := project.repository.unfinished_business():
        observer.on_notice(f"A git {business} is in progress. Nothing will be applied until it has ended.")
    return found


async def _carried(session: Session, found: Scan) -> tuple[Change, ...]:
    """The history says that this work was done, so the new job's files must hold it."""
    state = session.state
    if not (unapplied := state.job.undelivered()):
        return ()
    current = await worktree.with_ignored(
        session.project.repository.root, found.base, unapplied, session.contents
    )
    merged = await merge_into(current, unapplied, session.contents)
    if merged.conflicts:
        where = listed([conflict.path for conflict in merged.conflicts])
        message = f"The session's unapplied work conflicts with your files in {where}."
        raise UserError(message, hint="Set your edits there aside, or start afresh without -c.")
    if merged.changes:
        session.observer.on_notice(
            f"Going on from unapplied changes to {counted(len(merged.changes), 'file')}."
        )
    return merged.changes


def preamble_for(job: str) -> Preamble:
    specs = [tool.signature.spec() for tool in BASIC_TOOLS]
    if job == "run":
        return Preamble(system=prompts.SYSTEM, tools=tuple(specs))
    return Preamble(system=prompts.SYSTEM_WITH_LANES, tools=(*specs, FANOUT.spec(), INSPECT.spec()))
