"""The commands that run agents."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NoReturn

from typer import Argument, Option

from oplog import UserError
from orchestrator.cli.completion import lane_names, op_ids
from orchestrator.cli.options import AgentOptions, ContinueOption, SessionOption, with_agent_options
from orchestrator.cli.terminal import edit_in_editor


@with_agent_options
def plan(
    options: AgentOptions,
    goal: Annotated[
        str | None, Argument(metavar="GOAL", help="What to achieve; with --each, the task.")
    ] = None,
    fanout: Annotated[bool, Option("--fanout", help="Also run the lanes, merge, check and apply.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="In place of PLAN.md.")
    ] = None,
    from_: Annotated[Path | None, Option("--from", metavar="FILE", help="Run this plan.")] = None,
    each: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Share the matching files among lanes.")
    ] = None,
    run: Annotated[
        str | None, Option(metavar="CMD", help="With --each: run this on {files}, with no model.")
    ] = None,
    exclude: Annotated[list[str] | None, Option(metavar="GLOB", help="With --each: leave these out.")] = None,
    lanes: Annotated[int | None, Option(min=1, metavar="N", help="With --each: how many lanes.")] = None,
    sample: Annotated[
        int | None, Option(min=1, metavar="N", help="With --each: only N of the files.")
    ] = None,
    lane_check: Annotated[
        str | None, Option(metavar="CMD", help="With --each: must pass in each lane.")
    ] = None,
    keep_history: ContinueOption = False,
) -> None:
    from orchestrator.cli.running import run_job  # Help and completion save 0.2 s without the engine.

    of_each = {
        "--run": run,
        "--exclude": exclude,
        "--lanes": lanes,
        "--sample": sample,
        "--lane-check": lane_check,
    }
    if stray := next((name for name, value in of_each.items() if value and not each), None):
        _misuse(f"{stray} goes with --each.", "Add --each GLOB.")
    if (from_ or each) and not fanout:
        _misuse(f"{'--from' if from_ else '--each'} runs lanes, so it needs --fanout.", "Add --fanout.")
    if output and fanout:
        _misuse("-o names a plan to write, and --fanout writes none.", "Drop one of them.")
    if from_ and (goal or each):
        _misuse("--from takes the goal and the lanes from the plan.", "Drop the GOAL or --each.")
    if str(output) == "-":
        _misuse("-o takes the name of a file.", "Drop it to write PLAN.md.")
    if each and goal and os.path.isfile(goal) and os.path.isfile(each[-1]):
        _misuse(
            f"The task is a file, {goal}: the shell seems to have expanded the glob.",
            "Put the glob in quotes.",
        )
    if from_:
        run_job(options, lambda pi: pi.fanout_from(from_, keep_history=keep_history))
    if each:
        run_job(
            options,
            lambda pi: pi.fanout_each(
                each,
                goal,
                run=run,
                exclude=exclude or (),
                lanes=lanes,
                sample=sample,
                lane_check=lane_check,
                keep_history=keep_history,
            ),
        )
    if goal is None:
        _misuse("The goal is missing.", 'For example: `pi plan --fanout "Rename fetch_user to load_user"`.')
    if fanout:
        run_job(options, lambda pi: pi.fanout(goal, keep_history=keep_history))
    run_job(options, lambda pi: pi.plan(goal, output or "PLAN.md", keep_history=keep_history))


@with_agent_options
def run(
    options: AgentOptions,
    task: Annotated[str | None, Argument(metavar="TASK", help="What to do.")] = None,
    named_task: Annotated[
        str | None, Option("--task", metavar="TASK", help="The same, as an option.")
    ] = None,
    task_file: Annotated[
        Path | None, Option(metavar="FILE", help="Steps in YAML, which need no model.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would change, and apply nothing.")] = False,
    keep_history: ContinueOption = False,
) -> None:
    from orchestrator.cli.running import run_job

    if [task, named_task, task_file].count(None) != 2:
        _misuse("Give one task.", 'For example: `pi run "Fix the failing test"`.')
    if dry_run:
        options = replace(options, settings={**options.settings, "dry_run": True}, with_patch=True)
    if task_file:
        run_job(options, lambda pi: pi.run_task_file(task_file, keep_history=keep_history))
    run_job(options, lambda pi: pi.run(task or named_task or "", keep_history=keep_history))


@with_agent_options
def replay(
    options: AgentOptions,
    op: Annotated[
        str | None,
        Argument(metavar="OP", help="Any op of it. Default: the newest unfinished.", autocompletion=op_ids),
    ] = None,
    fork: Annotated[bool, Option("--fork", help="Start a new session from OP's history and files.")] = False,
    say: Annotated[str | None, Option(metavar="TEXT", help="With --fork: tell OP's lane this.")] = None,
    verify: Annotated[bool, Option("--verify", help="Redo the tools and merges, and compare.")] = False,
) -> None:
    from orchestrator.cli.running import run_job, run_verify

    if say is not None and not fork:
        _misuse("--say goes with --fork.", "Add --fork.")
    if fork and verify:
        _misuse("--fork and --verify do different things.", "Drop one of them.")
    if verify and options.settings:
        _misuse("--verify repeats the session under its logged settings.", "Drop the other options.")
    if verify:
        run_verify(op, json=options.json)
    if not fork:
        run_job(options, lambda pi: pi.replay(op))
    if op is None:
        _misuse("--fork needs the op to start from.", "Find it with `pi log` or `pi lanes inspect`.")
    run_job(options, lambda pi: pi.fork(op, say=say))


@with_agent_options
def resolve(
    options: AgentOptions,
    lane: Annotated[
        str, Argument(metavar="LANE", help="A lane that is conflicted.", autocompletion=lane_names)
    ],
    ours: Annotated[
        bool, Option("--ours", help="Where they conflict, keep what had already merged.")
    ] = False,
    theirs: Annotated[bool, Option("--theirs", help="Where they conflict, take this lane's work.")] = False,
    edit: Annotated[bool, Option("--edit", help="Settle each file in your editor.")] = False,
    session: SessionOption = None,
) -> None:
    from orchestrator.cli.running import run_job

    if ours + theirs + edit != 1:
        _misuse("Say how to settle it.", "Give one of --ours, --theirs and --edit.")
    run_job(
        options,
        lambda pi: pi.resolve(lane, edit_in_editor if edit else "ours" if ours else "theirs", session),
    )


def _misuse(message: str, hint: str) -> NoReturn:
    raise UserError(message, hint=hint)
