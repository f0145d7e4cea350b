"""Reading PLAN.md."""

import re
from dataclasses import dataclass
from typing import Literal

from oplog import LaneSpec, Plan, storable
from orchestrator.plan.graph import Graph, PlanError
from orchestrator.plan.markdown import Line, Misread, lines_of, unquoted
from orchestrator.plan.section import LANE_KEYS, PLAN_KEYS, Section, read_section

_HEADING = re.compile(r"\s{0,3}(#{1,2})(?!#)(.*)")
_SESSION = re.compile(r"<!--\s*(?:pi\s+)?session:?\s+(\S+?)\s*-->", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class PlanFile:
    title: str
    plan: Plan
    session: str | None = None
    """The session that wrote the plan, whose exploration its lanes inherit."""


def parse_plan(data: bytes, source: str) -> PlanFile:
    """Raises `PlanError`, whose message begins with `source` and a line."""
    try:
        return _plan_file(list(lines_of(_decoded(data))))
    except Misread as error:
        cause = error.__cause__
        lane = cause.lane if isinstance(cause, PlanError) else None
        raise PlanError(f"{source}:{error.line}: {error.message}", hint=error.hint, lane=lane) from None


def heading_of(line: Line) -> tuple[int, str]:
    """A title's or a lane's level and text. Any other line has level 0."""
    if not (heading := _HEADING.fullmatch(line.text)):
        return 0, ""
    return len(heading[1]), unquoted(re.sub(r"\s#+$", "", heading[2]))


def _decoded(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Misread(line, "This is not UTF-8 text.", "Save the file as UTF-8.") from None


def _plan_file(lines: list[Line]) -> PlanFile:
    starts = [index for index, line in enumerate(lines) if heading_of(line)[0] == 2]
    if not starts:
        raise Misread(1, "The plan has no lanes.", "Begin each lane with a heading such as `## core`.")
    title, head = _head(lines[: starts[0]])
    lanes = []
    places: dict[tuple[str | None, str | None], int] = {(None, "check"): head.places.get("check", 1)}
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        name, section = heading_of(lines[start])[1], read_section(lines[start + 1 : end], LANE_KEYS)
        lanes.append(_lane(name, section))
        places[name, None] = lines[start].number
        places |= {(name, key): number for key, number in section.places.items()}
    check = head.values.get("check")
    plan = Plan(lanes=tuple(lanes), brief=storable(head.prose), check=check and storable(check))
    try:
        Graph(plan)
    except PlanError as error:
        raise Misread(places.get((error.lane, error.setting), 1), error.message, error.hint) from error
    sessions = (_SESSION.fullmatch(line.text) for line in lines if line.comment)
    return PlanFile(storable(title), plan, next((found[1] for found in sessions if found), None))


def _head(lines: list[Line]) -> tuple[str, Section]:
    first = next((line for line in lines if line.text and not line.comment), None)
    level, title = heading_of(first) if first else (0, "")
    return title, read_section((line for line in lines if not (level and line is first)), PLAN_KEYS)


def _lane(name: str, section: Section) -> LaneSpec:
    model = section.values.get("model")
    return LaneSpec(
        name=name,
        task=storable(section.prose),
        files=tuple(section.lists.get("files", ())),
        after=tuple(section.lists.get("after", ())),
        check=section.values.get("check"),
        run=section.values.get("run"),
        context=_context(section),
        model=model and storable(model),
    )


def _context(section: Section) -> Literal["fork", "fresh"]:
    context = section.values.get("context", "fork")
    if context.lower() not in ("fork", "fresh"):
        raise Misread(
            section.places["context"],
            f"`context` cannot be {context!r}.",
            "Use `fork` to inherit the parent's conversation, or `fresh` to start without it.",
        )
    return "fresh" if context.lower() == "fresh" else "fork"
