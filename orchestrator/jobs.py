"""Beginning a job. All that can be wrong with it is found here, before anything is logged or spent."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import trio

from lanes.agent.instructions import instructions, read_through_link
from lanes.files.contents import Contents
from lanes.files.disk import FILE_BYTES_MAX
from lanes.files.globs import Globs
from lanes.files.secrets import SecretFiles
from lanes.files.tree import Tree
from lanes.git.snapshot import Scan, scan
from lanes.merge.trees import merge_into
from lanes.tools import BASIC_TOOLS
from lanes.tools.bash import BASH
from lanes.tools.files import READ
from lanes.tools.skills import skills
from lanes.tools.tool import Signature
from lanes.workspace import describe
from oplog import Change, Plan, Preamble, Sandbox, Settings, UserError, ops
from oplog.audits import Audit
from oplog.plans import Step
from oplog.words import counted, listed
from orchestrator import plan_files, prompts, worktree
from orchestrator.audit import prompts as audit_prompts
from orchestrator.audit.tools import REPORT, VERDICT
from orchestrator.budget import require_model
from orchestrator.checkout import CHECKOUT
from orchestrator.delegation import FANOUT, INSPECT, validate
from orchestrator.extensions import addons
from orchestrator.extensions.addons import Addons
from orchestrator.observer import Observer
from orchestrator.plan import repo_map
from orchestrator.record import Project, Record
from orchestrator.session import Session, open_session


@dataclass(frozen=True, kw_only=True)
class Order:
    """What the user asked for."""

    job: Literal["run", "plan", "fanout", "audit", "chat"]
    goal: str
    settings: Settings
    plan: Callable[[Tree, Contents], Plan] | None = None
    """Divides the work, in place of the parent's model."""
    audit: Callable[[Preamble, Scan, Contents], tuple[Audit, Plan | None]] | None = None
    read_trusted: Callable[[str], bytes | None] | None = None
    """Where the project's instructions come from, if not from its files as they are."""
    globs: Sequence[str] = ()
    """The files that `plan` is to divide."""
    plan_file: Path | None = None
    """The plan that is to be written, or that was read."""
    task_file: Path | None = None
    record: Record | None = None
    """The session to continue."""
    carry: bool = False
    """Whether to go on from that session's unapplied work, as well as from its history."""


@asynccontextmanager
async def begin(project: Project, order: Order, observer: Observer) -> AsyncIterator[Session]:
    _check(project, order)
    # An audit reads code that nobody vouches for, so it runs none of the project's.
    added = addons.load(None if order.audit else project.repository.root)
    found = await _look(project, order, observer)
    skills_told = "" if order.audit else skills(project.repository.root, observer.on_notice)
    fields = await trio.to_thread.run_sync(
        _prepare, project, order, found, added, skills_told, abandon_on_cancel=True
    )
    base = found.pin(project.repository, project.store.blobs)
    record = order.record or Record(project, project.store.create(base.id, order.goal))
    record.bases[base.id] = found.base
    with open_session(record, observer) as session:
        session.learn_secrets(found.base, order.settings)
        session.addons = added
        state = session.state
        if state.jobs:
            fields |= await _after_earlier_jobs(session, order, found, fields["preamble"])
        if not (order.plan or order.audit):
            map_ = (
                None
                if order.task_file or (state.jobs and state.job.has_planner)
                else repo_map(Tree(found.base))
            )
            fields["prompt"] = prompts.opening(order.job, order.goal, map_, project.repository.prefix)
        parent = state.parent.id if state.jobs else state.id
        session.record(
            ops.Started(
                lane=parent, job=order.job, goal=order.goal, base=base, settings=order.settings, **fields
            )
        )
        yield session


def _check(project: Project, order: Order) -> None:
    if not order.goal.strip():
        raise UserError("The task is empty.", hint="Say what to do, in quotes.")
    if order.plan is None and order.task_file is None:
        require_model(order.settings)
    sandbox = order.settings.sandbox
    if sandbox != Sandbox() and (described := describe(project.repository, sandbox)).refusal:
        raise UserError(described.refusal, hint=described.advice or "")


def _prepare(project: Project, order: Order, found: Scan, added: Addons, skills_told: str) -> dict[str, Any]:
    """The fields of the job's first op that follow from its snapshot."""
    contents, tree = Contents(project.repository.objects_dir, project.store.blobs), Tree(found.base)
    read = order.read_trusted or partial(read_through_link, tree, contents)
    told = instructions(project.repository.root, project.repository.prefix, read)
    preamble = preamble_for(order.job, told + skills_told, [tool.signature for tool in added.tools])
    audit, plan = (
        order.audit(preamble, found, contents)
        if order.audit
        else (None, order.plan and order.plan(tree, contents))
    )
    if plan:
        validate(plan, {}, order.settings)
        if any(not spec.run and not spec.model for spec in plan.lanes):
            require_model(order.settings)
    plan_file = project.logged_name(order.plan_file) if order.job == "plan" and order.plan_file else None
    return {
        "preamble": preamble,
        "plan": plan,
        "plan_file": plan_file,
        "audit": audit,
        "steps": _steps(order, added),
        "extensions": tuple(added.names),
    }


def _steps(order: Order, added: Addons) -> tuple[Step, ...] | None:
    if order.task_file is None:
        return None
    from orchestrator.extensions.task_files import read_task_file

    return read_task_file(
        order.task_file, {tool.signature.name: tool for tool in (*BASIC_TOOLS, *added.tools)}
    ).steps


async def _after_earlier_jobs(
    session: Session, order: Order, found: Scan, preamble: Preamble
) -> dict[str, Any]:
    state = session.state
    if state.applying:
        hint = f"Finish it with `pi replay {state.last_op}`."
        raise UserError(f"Session {state.id} was cut off while applying.", hint=hint)
    outstanding = state.job.is_outstanding
    # A conversation has no lanes to go on with, and no check: it takes over only files, and only those confirmed.
    goes_on = outstanding and order.carry and order.job != "chat"
    changes = (
        await _carried(session, found, optional=order.job == "chat") if outstanding and order.carry else ()
    )
    if changes and order.job == "chat" and not await session.observer.confirm_changes(session.log, changes):
        changes = ()
    if outstanding and not goes_on:
        rest = "other " * bool(changes)
        session.observer.on_notice(
            f"This sets aside the last job's {rest}work. `pi replay {state.last_op} --fork` recovers it."
        )
    return {
        "preamble": None if state.preamble == preamble else preamble,
        "goes_on": goes_on,
        "changes": changes,
    }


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
    if operation := project.repository.operation_in_progress():
        observer.on_notice(f"A git {operation} is in progress. Nothing will be applied until it has ended.")
    return found


async def _carried(session: Session, found: Scan, *, optional: bool) -> tuple[Change, ...]:
    """The history says that this work was done, so the new job's files must hold it."""
    state = session.state
    if not (unapplied := state.job.undelivered()):
        return ()
    current = await worktree.with_ignored(
        session.project.repository.root, found.base, unapplied, session.contents
    )
    merged = await merge_into(current, unapplied, session.contents)
    if merged.conflicts and optional:
        return ()
    if merged.conflicts:
        where = listed([conflict.path for conflict in merged.conflicts])
        message = f"The session's unapplied work conflicts with your files in {where}."
        raise UserError(message, hint="Set your edits there aside, or start afresh without -c.")
    if merged.changes:
        session.observer.on_notice(
            f"Going on from unapplied changes to {counted(len(merged.changes), 'file')}."
        )
    return merged.changes


def preamble_for(job: str, told: str = "", added: Sequence[Signature[Any]] = ()) -> Preamble:
    """`told` is what the project and the user have to say. An `added` tool replaces one of its name."""
    basic = [tool.signature for tool in BASIC_TOOLS]
    tools: list[Signature[Any]]
    if job == "audit":
        system, tools = (
            audit_prompts.SYSTEM,
            [READ.signature, BASH.signature, REPORT.signature, VERDICT.signature],
        )
    elif job in ("run", "chat"):
        system, tools = prompts.SYSTEM, [*basic, *[CHECKOUT] * (job == "chat"), *added]
    else:
        system, tools = prompts.SYSTEM_WITH_LANES, [*basic, FANOUT, INSPECT, *added]
    return Preamble(system=system + told, tools=tuple({tool.name: tool.spec() for tool in tools}.values()))
