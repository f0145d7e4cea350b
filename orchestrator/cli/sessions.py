"""The commands that read whole sessions."""

from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oplog import Op, ops
from oplog.store import single_match
from orchestrator.api import Project, SessionRecord, SkimmedRecord, changes_in
from orchestrator.cli import terminal
from orchestrator.cli.completion import lane_names
from orchestrator.cli.options import FollowOption, JsonOption, SessionOption
from orchestrator.cli.terminal import page, show_json
from orchestrator.views import Result, listings, with_program_name
from orchestrator.views.blame import blame_file, format_blame
from orchestrator.views.inspection import OpFilter
from orchestrator.views.listings import op_line


def log(
    lane: Annotated[
        str | None, Option(metavar="LANE", help="Only this lane's.", autocompletion=lane_names)
    ] = None,
    kind: Annotated[list[str] | None, Option(metavar="KIND", help="Only this kind, such as merged.")] = None,
    file: Annotated[Path | None, Option(metavar="PATH", help="Only those that change this.")] = None,
    search: Annotated[str | None, Option(metavar="TEXT", help="Only those that hold this.")] = None,
    last: Annotated[int | None, Option("--last", "-n", min=1, metavar="N", help="Only the last N.")] = None,
    follow: FollowOption = False,
    session: SessionOption = None,
    json: JsonOption = False,
) -> None:
    project = Project()
    record = SessionRecord(project, project.store.find_session(session))
    logged = record.catch_up()
    kinds = [
        single_match([each] if each in ops.KINDS else [], "kind", each, list(ops.KINDS))
        for each in kind or ()
    ]
    lane_id, path = lane and record.find_lane(lane).id, file and project.name_of(file)
    op_filter = OpFilter(search)
    width = max(len(each.name) for each in record.state.lanes.values())

    def wanted(op: Op) -> bool:
        touches = path in (None, ".") or any(
            f"{change.path}/".startswith(f"{path}/") for change in changes_in(op)
        )
        chosen = lane_id in (None, op.lane) and (not kinds or op.kind in kinds)
        return chosen and touches and op_filter.matches(record, op)

    def line(op: Op) -> str:
        return op_line(op, record.state.lanes[op.lane].name.ljust(width))

    chosen = list(filter(wanted, logged))[-(last or 0) :]
    if not json and not follow:
        return terminal.page(map(line, chosen))
    for op in chain(chosen, filter(wanted, record.follow()) if follow else ()):
        terminal.show_json(op) if json else terminal.show([line(op)])
        if follow:
            terminal.flush()
    return None


def sessions(json: JsonOption = False) -> None:
    records = []
    for record in Project().read_all(SkimmedRecord):
        if record.damage:
            terminal.notify(f"{record.damage.message} {record.damage.hint}")
        records += [record] if record.state.jobs else []
    if json:
        return show_json(
            [{**vars(Result.of(record)), "goal": record.state.job.started.goal} for record in records]
        )
    resumable = [record for record in records if record.status in ("crashed", "paused") and not record.damage]
    lines = listings.sessions(records) if records else ["This repository has no sessions yet."]
    if resumable:
        lines.append(with_program_name(f"Go on with `pi replay {resumable[0].state.last_op}`."))
    return page(lines)


def blame(
    file: Annotated[Path, Argument(metavar="FILE")],
    line: Annotated[
        int | None, Option("--line", "-L", min=1, metavar="N", help="This line, and why.")
    ] = None,
    session: Annotated[str | None, Option(metavar="ID", help="Default: all that changed it.")] = None,
    json: JsonOption = False,
) -> None:
    project = Project()
    blamed = blame_file(project, project.name_of(file), session, line)
    if json:
        return show_json(blamed.lines)
    return page(format_blame(blamed))
