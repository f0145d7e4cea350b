"""`pi lanes`: the commands that look at lanes, or steer them."""

import sys
import time
from contextlib import nullcontext
from functools import partial
from typing import Annotated

from typer import Argument, Option, Typer

from lanes.files import patch
from oplog import UserError, ops
from orchestrator.api import Lane, Project, SessionRecord, SkimmedRecord
from orchestrator.cli import terminal
from orchestrator.cli.completion import lane_names, op_ids
from orchestrator.cli.options import FollowOption, JsonOption, SessionOption
from orchestrator.views import LaneResult, inspection, listings, with_program_name
from orchestrator.views.inspection import as_of, coloured

app = Typer(no_args_is_help=True)

LaneArgument = Annotated[str, Argument(metavar="LANE", help="A name or an ID.", autocompletion=lane_names)]


@app.command("list")
def list_lanes(
    watch: Annotated[bool, Option("--watch", "-w", help="Keep it live until the session ends.")] = False,
    session: SessionOption = None,
    json: JsonOption = False,
) -> None:
    """Show the tree of lanes."""
    record = Project().read(session, SkimmedRecord)
    if watch and record.running:
        _watch(record, json)
    if json:
        return terminal.show_json([LaneResult.of(record, lane) for lane in record.state.job.lanes.values()])
    lines = listings.lanes(record)
    if record.status in ("crashed", "paused"):
        lines.append(with_program_name(f"Go on with `pi replay {record.state.last_op}`."))
    return terminal.page(lines)


@app.command()
def inspect(
    lane: Annotated[
        str | None, Argument(metavar="LANE", help="Default: every lane.", autocompletion=lane_names)
    ] = None,
    follow: FollowOption = False,
    search: Annotated[str | None, Option(metavar="TEXT", help="Only the lines that hold this.")] = None,
    tools: Annotated[bool, Option("--tools", help="Only the calls.")] = False,
    inherited: Annotated[bool, Option("--inherited", help="Begin with the history that it forked.")] = False,
    request: Annotated[
        str | None, Option(metavar="OP", help="Print the request that OP sent.", autocompletion=op_ids)
    ] = None,
    session: SessionOption = None,
    json: JsonOption = False,
) -> None:
    """Show what a lane was told, what it said and what it did."""
    project = Project()
    if request:
        from orchestrator.views.request import request_of  # Listing lanes saves 0.1 s without the models.

        return terminal.show_bytes(request_of(project, request) + b"\n")

    def in_full(each: Lane) -> bool:
        return not lane or inherited or each.name == lane or each.id.startswith(lane)

    record = project.read(session, partial(SkimmedRecord, in_full=in_full))
    chosen = [record.find_lane(lane)] if lane else [record.state.parent, *listings.lane_tree(record)]
    op_filter = inspection.OpFilter(search, tools)
    if json and not follow:
        found = [op_filter.as_data(record, each, inherited=inherited) for each in chosen]
        return terminal.show_json(found[0] if lane else found)
    if not follow:
        return terminal.page(
            line for each in chosen for line in op_filter.show_lane(record, each, inherited=inherited)
        )
    if lane and not json:
        terminal.show(inspection.heading(record, chosen[0]))
    live = SessionRecord(project, record.state.id)
    for op in live.follow(until=lambda: bool(lane) and live.state.lanes[chosen[0].id].settled):
        if (not lane or op.lane == chosen[0].id) and op_filter.matches(live, op):
            terminal.show_json(op) if json else terminal.show(op_filter.show(live, op))
            terminal.flush()
    return None


@app.command()
def diff(
    lane: LaneArgument,
    at: Annotated[
        str | None, Option(metavar="OP", help="As it stood after this op.", autocompletion=op_ids)
    ] = None,
    session: SessionOption = None,
    json: JsonOption = False,
) -> None:
    """Print a lane's changes, as a patch that `git apply` takes."""
    project = Project()
    record = project.read(session or (at and project.store.find_op(at)[0]))
    chosen = record.find_lane(lane)
    if at:
        then = as_of(record, at, including=True)[0].state.lanes.get(chosen.id)
        changes = then.all_work() if then else []
    else:
        changes = chosen.all_work()
    text = patch(changes, record.contents)
    if json:
        terminal.show_json(
            {"lane": chosen.id, "changes": changes, "patch": text.decode(errors="surrogateescape")}
        )
    elif sys.stdout.isatty():
        terminal.page(coloured(text.decode(errors="replace").split("\n")[:-1]))
    else:
        terminal.show_bytes(text)


@app.command()
def steer(
    lane: LaneArgument,
    text: Annotated[str, Argument(metavar="TEXT")],
    session: SessionOption = None,
    json: JsonOption = False,
) -> None:
    """Tell a lane something. It hears it before its next turn."""
    _steer_or_stop(lane, text, session, json)


@app.command()
def stop(lane: LaneArgument, session: SessionOption = None, json: JsonOption = False) -> None:
    """End a lane at once. Its work is kept, and `pi replay` can continue it."""
    _steer_or_stop(lane, None, session, json)


def _watch(record: SessionRecord, json: bool) -> None:
    """Redraw on a terminal. Elsewhere, print the lanes again whenever the state of one changes."""
    shown = None
    with terminal.redrawing() if sys.stdout.isatty() and not json else nullcontext() as redraw:
        while record.running:
            lanes = [LaneResult.of(record, lane) for lane in record.state.job.lanes.values()]
            if redraw:
                redraw(listings.lanes(record, busiest_first=True))
            elif shown != (shown := [lane.status for lane in lanes]):
                terminal.show_json(lanes) if json else terminal.show([*listings.lanes(record), ""])
                terminal.flush()
            time.sleep(0.25)
            record.catch_up()


def _steer_or_stop(lane: str, text: str | None, session: str | None, json: bool) -> None:
    import trio  # Listing lanes saves 0.15 s without the engine.

    from orchestrator.api.steering import steer as send

    record = Project().read(session)
    chosen = record.find_lane(lane)
    had_ended = chosen.ending
    trio.run(send, record, chosen, text)
    record.catch_up()
    op = next(op for op in reversed(chosen.log) if isinstance(op, ops.Steered))
    if chosen.ending and not had_ended and chosen.ending.seq < op.seq:
        raise UserError(f"Lane {chosen.name} ended just before this reached it.", hint="See `pi lanes list`.")
    if json:
        return terminal.show_json(op)
    later = "" if record.running and not had_ended else with_program_name(" It takes effect on `pi replay`.")
    return terminal.show([f"{'Steered' if text else 'Stopped'} {chosen.name}, in op {op.id}.{later}"])
