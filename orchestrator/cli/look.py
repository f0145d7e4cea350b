"""The commands that only read the log."""

import sys
from typing import Annotated

from typer import Argument, Typer

from orchestrator.cli.options import JsonOption, SessionOption

app = Typer()
lanes = Typer(help="Look at a session's lanes.", no_args_is_help=True)
app.add_typer(lanes, name="lanes")


@lanes.command("list")
def list_lanes(session: SessionOption = None, json: JsonOption = False) -> None:
    """Show the tree of lanes."""
    from orchestrator.cli.terminal import show, show_json, spell
    from orchestrator.record import Project
    from orchestrator.result import Result
    from orchestrator.views import listings

    record = Project().read(session)
    if json:
        return show_json(Result.of(record).lanes)
    resumable = record.status in ("crashed", "paused")
    return show(
        [*listings.lanes(record), *[spell(f"Go on with `pi replay {record.state.last_op}`.")] * resumable]
    )


@lanes.command()
def inspect(
    lane: Annotated[
        str | None, Argument(metavar="LANE", help="A name or an ID. Default: every lane.")
    ] = None,
    session: SessionOption = None,
    json: JsonOption = False,
) -> None:
    """Show what a lane was told, what it said and what it did."""
    from orchestrator.cli.terminal import show, show_json
    from orchestrator.record import Project
    from orchestrator.result import LaneResult
    from orchestrator.views import listings

    record = Project().read(session)
    chosen = [record.find_lane(lane)] if lane else [record.state.parent, *listings.lane_tree(record)]
    if json:
        found = [
            {**vars(LaneResult.of(record, each)), "task": each.spec.task, "ops": each.log} for each in chosen
        ]
        return show_json(found[0] if lane else found)
    return show(line for each in chosen for line in (*listings.transcript(record, each), ""))


@lanes.command()
def diff(
    lane: Annotated[str, Argument(metavar="LANE", help="A name or an ID.")], session: SessionOption = None
) -> None:
    """Print a lane's changes, as a patch that `git apply` takes."""
    from lanes.diff import patch
    from orchestrator.cli.terminal import show, show_bytes
    from orchestrator.record import Project

    record = Project().read(session)
    text = patch(record.find_lane(lane).all_work(), record.contents)
    if sys.stdout.isatty():
        show([text.decode(errors="replace").removesuffix("\n")])
    else:
        show_bytes(text)


@app.command()
def log(session: SessionOption = None, json: JsonOption = False) -> None:
    """List a session's operations."""
    from orchestrator.cli.terminal import show, show_json
    from orchestrator.record import Project, Record
    from orchestrator.views.listings import op_line

    project = Project()
    record = Record(project, project.store.find_session(session))
    logged = record.catch_up()
    width = max(len(lane.name) for lane in record.state.lanes.values())
    for op in logged:
        if json:
            show_json(op)
        else:
            show([op_line(op, record.state.lanes[op.lane].name.ljust(width))])


@app.command()
def sessions(json: JsonOption = False) -> None:
    """List the repository's sessions, newest first."""
    from orchestrator.cli.terminal import say, show, show_json, spell
    from orchestrator.record import Project
    from orchestrator.result import Result
    from orchestrator.views import listings

    records = []
    for record in Project().read_all():
        if record.damage:
            say(spell(f"{record.damage.message} {record.damage.hint}"))
        records += [record] if record.state.jobs else []
    if json:
        return show_json(
            [{**vars(Result.of(record)), "goal": record.state.job.started.goal} for record in records]
        )
    resumable = [record for record in records if record.status in ("crashed", "paused") and not record.damage]
    advice = [spell(f"Go on with `pi replay {record.state.last_op}`.") for record in resumable[:1]]
    return show(
        [*listings.sessions(records), *advice] if records else ["This repository has no sessions yet."]
    )
